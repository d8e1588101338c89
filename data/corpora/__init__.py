"""The built-in text collections."""
