"""From the config of an older format version to today's. Tensors have needed no change."""

from typing import Any

FIRST_LIFT = 0.5


def migrate_model(config: dict[str, Any], version: int) -> None:
    if version < 2:
        _name_first_defaults(config["parts"]["graph"], config["schedule"])
        config["max_clusters_given"] = True


def migrate_checkpoint(config: dict[str, Any], version: int) -> None:
    """`first_defaults` makes the program that began the fit mean by None what it meant then."""
    if version < 2:
        _name_first_defaults(config["settings"]["graph"], config["settings"]["schedule"])
        config["first_defaults"] = True


def _name_first_defaults(graph: dict[str, Any], schedule: dict[str, Any]) -> None:
    """Version 2 added two arguments, whose defaults differ from what version 1 did."""
    if graph["built_in"]:
        graph["settings"]["lift"] = FIRST_LIFT
    schedule["antithetic"] = False
