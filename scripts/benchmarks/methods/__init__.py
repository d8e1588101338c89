"""NPDV, its variants and its peers, behind one interface."""
