"""Data sets, file readers and text features. Nothing here knows the models."""
