"""An estimator's settings as JSON and back. Only this library's own classes are ever built from a name.

Every field is written, defaults included, so a default may change with no effect on saved models.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from sklearn.base import BaseEstimator

from pyro_models import priors
from pyro_models.errors import InputError
from pyro_models.protovae.aids.options import Aids
from pyro_models.protovae.autoencoder import Parts
from pyro_models.protovae.networks.architecture import Architecture
from pyro_models.protovae.objectives.base import Objective
from pyro_models.protovae.objectives.baselines import AnnealedVAE, BetaTCVAE, BetaVAE, FactorVAE, PlainVAE
from pyro_models.protovae.objectives.groupified import GroupifiedFactorVAE
from pyro_models.protovae.objectives.prototypical import Prototypical
from pyro_models.runtime.training.resuming import changed_setting

_OBJECTIVES = (
    Objective,
    Prototypical,
    PlainVAE,
    BetaVAE,
    AnnealedVAE,
    BetaTCVAE,
    FactorVAE,
    GroupifiedFactorVAE,
)
_BUILT_IN = {kind.__name__: kind for kind in (*_OBJECTIVES, *(getattr(priors, n) for n in priors.__all__))}
_ROLES = ("objective", *Parts._fields)
_NUMBERS = ("latent_dim", "max_steps", "batch_size", "learning_rate", "image_size", "random_state")


def options_of(model: BaseEstimator) -> dict[str, Any]:
    """The constructor's options, with the defaults that None stands for."""
    options: dict[str, Any] = model.get_params(deep=False)
    defaults = {"objective": Prototypical(), "architecture": Architecture(), "aids": Aids()}
    return options | {name: default for name, default in defaults.items() if options[name] is None}


def describe(model: BaseEstimator) -> dict[str, Any]:
    """The options that decide a fit."""
    options = options_of(model)
    description = {
        **{name: options[name] for name in _NUMBERS},
        **{name: asdict(options[name]) for name in ("architecture", "aids")},
        **{role: None if options[role] is None else _describe_part(options[role]) for role in _ROLES},
    }
    return _as_json(description)


def rebuild(description: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """The constructor's options again. `own` holds the user's own parts, which JSON cannot."""
    if unknown := own.keys() - _ROLES:
        raise InputError(f"load takes {', '.join(_ROLES)} and device, but no {min(unknown)}")
    return {
        **{name: description[name] for name in _NUMBERS},
        "architecture": Architecture(**description["architecture"]),
        "aids": Aids(**description["aids"]),
        **{role: _rebuild_part(role, description[role], own.get(role)) for role in _ROLES},
    }


def _describe_part(part: Any) -> dict[str, Any]:
    name = type(part).__name__
    built_in = _BUILT_IN.get(name) is type(part)
    settings = asdict(part) if isinstance(part, Objective) else part.settings() if built_in else None
    return {"class": name, "built_in": built_in, "settings": settings}


def _rebuild_part(role: str, saved: Mapping[str, Any] | None, own: Any) -> Any:
    name = saved["class"] if saved else "the default"
    # Two classes can have the same tensors, so the wrong one would load without complaint.
    if own is not None and type(own).__name__ != name:
        raise InputError(f"the model's {role} is {name}; load was given {own!r}")
    if saved is None:
        return None
    if own is not None and saved["settings"]:
        given = _as_json(_describe_part(own))["settings"] or {}
        shared = {key: value for key, value in given.items() if key in saved["settings"]}
        if change := changed_setting(saved["settings"], shared):
            raise InputError(f"load was given another {role} than the model's: {change}")
    if not saved["built_in"]:
        if own is None:
            raise InputError(f"this model's {role} is your own; load it with {role}={name}(...)")
        return own
    if name not in _BUILT_IN:
        raise InputError(f"this release has no {role} {name}; upgrade pyro-npdv")
    return _BUILT_IN[name](**saved["settings"])


def _as_json(description: Mapping[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(description, default=_plain)))


def _plain(value: Any) -> Any:
    """NumPy's numbers as Python's, and anything else by name."""
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "__name__", type(value).__name__)
