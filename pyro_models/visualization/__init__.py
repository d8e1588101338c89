"""Map losses."""
