"""An estimator's settings as JSON and back. Only this library's own classes are ever built from a name.

Every field is written, defaults included, so a default may change with no effect on saved models. A program
that resumes or loads earlier work names its objective again, though, and `Prototypical`'s departures were
once on by default. Given the `earlier` description from that time, the functions here turn them back on.
"""

import json
import warnings
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from sklearn.base import BaseEstimator

from pyro_models import priors
from pyro_models.errors import InputError
from pyro_models.protovae.aids.options import Aids
from pyro_models.protovae.autoencoder import Parts
from pyro_models.protovae.factors.priors import CircularLatents, LatentMixtures
from pyro_models.protovae.networks.architecture import Architecture
from pyro_models.protovae.objectives.base import Objective
from pyro_models.protovae.objectives.baselines import AnnealedVAE, BetaTCVAE, BetaVAE, FactorVAE, PlainVAE
from pyro_models.protovae.objectives.groupified import GroupifiedFactorVAE
from pyro_models.protovae.objectives.local import LocalPrototypical
from pyro_models.protovae.objectives.prototypical import DEPARTURES, Prototypical
from pyro_models.runtime.training.resuming import changed_setting

_OBJECTIVES = (
    Objective,
    Prototypical,
    LocalPrototypical,
    PlainVAE,
    BetaVAE,
    AnnealedVAE,
    BetaTCVAE,
    FactorVAE,
    GroupifiedFactorVAE,
)
_PRIORS = (CircularLatents, LatentMixtures, *(getattr(priors, name) for name in priors.__all__))
_BUILT_IN = {kind.__name__: kind for kind in (*_OBJECTIVES, *_PRIORS)}
_ROLES = ("objective", *Parts._fields)
_NUMBERS = ("latent_dim", "max_steps", "batch_size", "learning_rate", "image_size", "random_state")
_DEFAULTS_VERSION = {"defaults": 2}
"""Marks a description as written since the departures have been off by default."""

Description = Mapping[str, Any]


class LongerSteps(int):
    """A preset's length where release 0.1.0 had `former`, which the work begun by that release keeps."""

    former = 2_000


def options_of(model: BaseEstimator, earlier: Description | None = None) -> dict[str, Any]:
    """The constructor's options, with the defaults that None stands for."""
    options: dict[str, Any] = model.get_params(deep=False)
    defaults = {"objective": Prototypical(), "architecture": Architecture(), "aids": Aids()}
    options |= {name: default for name, default in defaults.items() if options[name] is None}
    if has_former_defaults(earlier) and isinstance(options["max_steps"], LongerSteps):
        options["max_steps"] = LongerSteps.former
    return options | {"objective": _with_former_defaults(options["objective"], earlier)}


def describe(model: BaseEstimator, earlier: Description | None = None) -> dict[str, Any]:
    """The options that decide a fit."""
    options = options_of(model, earlier)
    description = {
        **{name: options[name] for name in _NUMBERS},
        **{name: asdict(options[name]) for name in ("architecture", "aids")},
        **{role: None if options[role] is None else _describe_part(options[role]) for role in _ROLES},
    }
    return _as_json(description) | ({} if has_former_defaults(earlier) else _DEFAULTS_VERSION)


def has_former_defaults(description: Description | None) -> bool:
    """Whether it is of work that began while the departures were on by default."""
    return description is not None and "defaults" not in description


def warn_of_former_defaults(model: BaseEstimator, earlier: Description | None) -> None:
    """Say which departures stay on because of `earlier`, if any do."""
    if names := _former_departures(options_of(model)["objective"], earlier):
        warnings.warn(
            f"this run began with {', '.join(names)} on, as was then the default, and continues so; "
            "start afresh for the equations as printed",
            stacklevel=2,
        )


def rebuild(description: Description, own: Mapping[str, Any]) -> dict[str, Any]:
    """The constructor's options again. `own` holds the user's own parts, which JSON cannot."""
    if unknown := own.keys() - _ROLES:
        raise InputError(f"load takes {', '.join(_ROLES)} and device, but no {min(unknown)}")
    own = {role: _with_former_defaults(part, description) for role, part in own.items()}
    return {
        **{name: description[name] for name in _NUMBERS},
        "architecture": Architecture(**description["architecture"]),
        "aids": Aids(**description["aids"]),
        **{role: _rebuild_part(role, description[role], own.get(role)) for role in _ROLES},
    }


def _former_departures(part: object, earlier: Description | None) -> list[str]:
    """The departures that `part` has off, and that `earlier` may have had on by default."""
    if earlier is None or not has_former_defaults(earlier) or not isinstance(part, Prototypical):
        return []
    saved = earlier.get("objective", {}).get("settings", {})
    return [name for name in DEPARTURES if saved.get(name) and not getattr(part, name)]


def _with_former_defaults(part: Any, earlier: Description | None) -> Any:
    names = _former_departures(part, earlier)
    return replace(part, **dict.fromkeys(names, True)) if names else part


def _describe_part(part: Any) -> dict[str, Any]:
    name = type(part).__name__
    built_in = _BUILT_IN.get(name) is type(part)
    settings = asdict(part) if isinstance(part, Objective) else part.settings() if built_in else None
    if settings and isinstance(part, priors.MixturePrior) and part.given_components:
        settings["components"] = _describe_part(part.given_components)
        built_in = settings["components"]["built_in"]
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
    settings = dict(saved["settings"])
    if "components" in settings:
        settings["components"] = _rebuild_part("components", settings["components"], None)
    return _BUILT_IN[name](**settings)


def _as_json(description: Mapping[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(description, default=_plain)))


def _plain(value: Any) -> Any:
    """NumPy's numbers as Python's, and anything else by name."""
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "__name__", type(value).__name__)
