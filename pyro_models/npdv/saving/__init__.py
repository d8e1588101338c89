"""A fitted NPDV as JSON and tensors, and back."""
