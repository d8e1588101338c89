"""What a fit is told about each row besides its cells."""
