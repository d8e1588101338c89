"""The posterior over clusters, as tables, draws and probabilities."""


class Inspection:
    """The methods of `NPDV` that read its fitted posterior."""
