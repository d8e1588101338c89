"""An estimator's settings as JSON and back. Only this library's own classes are ever built from a name."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from pyro_models.errors import InputError
from pyro_models.protovae.aids import Aids
from pyro_models.protovae.autoencoder import Parts
from pyro_models.protovae.baselines import AnnealedVAE, BetaTCVAE, BetaVAE, FactorVAE, PlainVAE
from pyro_models.protovae.groupified import GroupifiedFactorVAE
from pyro_models.protovae.networks import Architecture
from pyro_models.protovae.objective import Objective
from pyro_models.protovae.prototypical import Prototypical

_BUILT_IN = (
    Prototypical,
    PlainVAE,
    BetaVAE,
    AnnealedVAE,
    BetaTCVAE,
    FactorVAE,
    GroupifiedFactorVAE,
    Objective,
)
_NUMBERS = ("latent_dim", "max_steps", "batch_size", "learning_rate", "image_size", "random_state")


def describe(options: Mapping[str, Any], objective: Objective, architecture: Architecture) -> dict[str, Any]:
    """The constructor's `options`, with a part of the user's own recorded by the name of its class."""
    own = {
        name: type(options[name]).__name__ if options[name] is not None else None for name in Parts._fields
    }
    description = {
        **{name: options[name] for name in _NUMBERS},
        "objective": {
            "class": type(objective).__name__,
            "built_in": type(objective) in _BUILT_IN,
            **asdict(objective),
        },
        "architecture": asdict(architecture),
        "aids": asdict(options["aids"] or Aids()),
        **own,
    }
    plain: dict[str, Any] = json.loads(json.dumps(description, default=_plain))
    return plain


def rebuild(description: Mapping[str, Any], supplied: Mapping[str, Any]) -> dict[str, Any]:
    """The constructor's options again. `supplied` holds the user's own parts, which JSON cannot."""
    fields = dict(description["objective"])
    objective, built_in = fields.pop("class"), fields.pop("built_in")
    needed = {name: description[name] for name in Parts._fields} | {
        "objective": None if built_in else objective
    }
    for name, kind in needed.items():
        if kind and supplied.get(name) is None:
            raise InputError(f"this model has a {name} of your own; load it with {name}={kind}(...)")
    widths: dict[str, Any] = {
        name: tuple(v) if isinstance(v, list) else v for name, v in description["architecture"].items()
    }
    options = {name: description[name] for name in _NUMBERS} | {"architecture": Architecture(**widths)}
    options["aids"] = Aids(**description.get("aids", {}))
    if built_in:
        options["objective"] = {kind.__name__: kind for kind in _BUILT_IN}[objective](**fields)
    return options | {name: part for name, part in supplied.items() if part is not None}


def _plain(value: Any) -> Any:
    """NumPy's numbers as Python's, and anything else by name."""
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "__name__", type(value).__name__)
