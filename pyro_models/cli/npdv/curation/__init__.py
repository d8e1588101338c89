"""The commands that work on a finished fit's folder: `npdv edit`, `npdv extend` and `npdv by`."""
