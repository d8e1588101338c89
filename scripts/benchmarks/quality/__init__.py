"""The benchmark of maps and clusters on labelled sets."""
