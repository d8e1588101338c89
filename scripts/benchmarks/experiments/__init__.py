"""The experiments of the NPDV slides (Ishizuka and Mochihashi 2022), a module each."""
