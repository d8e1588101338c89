"""`npdv inspect`: query a finished fit from the shell."""
