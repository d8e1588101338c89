"""What a fitted NPDV answers, for its own rows and for new ones."""
