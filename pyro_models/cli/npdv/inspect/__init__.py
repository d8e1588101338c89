"""`npdv inspect`: questions to a finished fit, from the shell."""
