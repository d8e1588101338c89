"""`npdv compare`: several parts on the same data."""
