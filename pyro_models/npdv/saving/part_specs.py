"""Parts as JSON, and back. Only the library's own classes are looked up by name: loading imports nothing.

A description holds a class's public name, never its module, and its arguments even where they are the
defaults. So a class may move, and a default may change, with no effect on saved models.
"""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from gpytorch import kernels
from torch import Tensor, nn

from pyro_models import clustering, guides, likelihoods, priors, visualization
from pyro_models.errors import InputError
from pyro_models.guides.autoguide import as_guide
from pyro_models.kernels import NNGPReLUKernel
from pyro_models.likelihoods.precision import AnyPrecision
from pyro_models.runtime.parts import Part

KERNEL_OPTIONS: dict[type, tuple[str, ...]] = {
    NNGPReLUKernel: ("depth", "ard_num_dims"),
    kernels.RBFKernel: ("ard_num_dims",),
    kernels.RQKernel: ("ard_num_dims",),
    kernels.MaternKernel: ("nu", "ard_num_dims"),
    kernels.LinearKernel: ("ard_num_dims",),
    kernels.PeriodicKernel: ("ard_num_dims",),
    kernels.PiecewisePolynomialKernel: ("q", "ard_num_dims"),
    kernels.PolynomialKernel: ("power",),
    kernels.ScaleKernel: ("base_kernel",),
    kernels.AdditiveKernel: ("kernels",),
    kernels.ProductKernel: ("kernels",),
}
"""The kernels that load by name, and their arguments besides `active_dims` and what is learnt."""
_PACKAGES = (clustering, guides, likelihoods, priors, visualization)
_EXPORTED = [getattr(package, name) for package in _PACKAGES for name in package.__all__]
_PARTS = [kind for kind in _EXPORTED if isinstance(kind, type) and issubclass(kind, Part)]
KNOWN: dict[str, type] = {kind.__name__: kind for kind in (*KERNEL_OPTIONS, *_PARTS)}


class _IndescribableError(Exception):
    """JSON would not give the same part back."""


def describe(part: nn.Module) -> dict[str, Any]:
    """`settings` is None if JSON cannot hold them."""
    part = part.base_kernel if isinstance(part, AnyPrecision) else part
    kind = type(part)
    try:
        settings = _plain(_part_settings(part) if isinstance(part, Part) else _kernel_settings(part))
    except _IndescribableError:
        settings = None
    return {"class": kind.__name__, "built_in": KNOWN.get(kind.__name__) is kind, "settings": settings}


def rebuild(role: str, description: Mapping[str, Any], own: Any = None, **inner: Any) -> Any:
    """`own` is the user's class, which gets the saved settings, or an untrained instance.

    `inner` holds the same for the parts among its arguments.
    """
    name, settings = description["class"], description["settings"]
    own = as_guide(own)
    if isinstance(own, Part | type):
        _check_same(role, description, own)
    if own is not None and not isinstance(own, type):
        return own
    if settings is None and KNOWN.get(name) is guides.PyroAutoguide:
        raise InputError(
            "the model was fitted with an autoguide of your own, or with options that are not plain values; "
            "pass the same to load as guide=..., or to the command as --guide FILE.py:CLASS"
        )
    if settings is None or (own is None and not description["built_in"]):
        hint = name if settings is not None else f"{name}(...)"
        what = "a family of components" if role == "components" else f"a {role}"
        raise InputError(
            f"the model was fitted with {what} of your own; pass it to load as {role}={hint}, "
            f"or to the command as --{role} FILE.py:{hint}"
        )
    kind = own or _built_in(role, name, settings)
    if kind in (kernels.AdditiveKernel, kernels.ProductKernel):
        return kind(*(rebuild(role, term) for term in settings["kernels"]))
    nested = {
        name: rebuild(name if name in inner else role, value, inner.get(name))
        for name, value in settings.items()
        if isinstance(value, dict) and "built_in" in value
    }
    return kind(**(settings | nested))


def _built_in(role: str, name: str, settings: Mapping[str, Any]) -> type:
    """GPyTorch's constructors accept any keyword, so a later release's setting would be dropped unseen."""
    if (kind := KNOWN.get(name)) is None:
        raise InputError(f"this release has no {role} {name}; upgrade pyro-npdv")
    if kind is guides.PyroAutoguide:  # It checks the name against its own table, and the options too.
        return kind
    known = (*KERNEL_OPTIONS[kind], "active_dims") if kind in KERNEL_OPTIONS else _arguments(kind)
    if later := sorted(settings.keys() - known):
        raise InputError(f"this release's {name} has no setting {', '.join(later)}; upgrade pyro-npdv")
    return kind


def _check_same(role: str, description: Mapping[str, Any], own: Part | type) -> None:
    """Two priors can have the same tensors, so the wrong one would load without complaint."""
    name = (own if isinstance(own, type) else type(own)).__name__
    if name != description["class"]:
        raise InputError(f"the model's {role} is a {description['class']}, not a {name}")
    if isinstance(own, Part) and description["settings"] not in (None, given := describe(own)["settings"]):
        raise InputError(f"the model's {role} has the settings {description['settings']}, not {given}")


def _arguments(kind: Any) -> Mapping[str, inspect.Parameter]:
    return {} if kind.__init__ is nn.Module.__init__ else inspect.signature(kind).parameters


def _part_settings(part: Part) -> dict[str, Any]:
    """What went into *args or **kwargs is unknown, unless the part's own `settings` says."""
    arguments = _arguments(type(part)).values()
    inherited = (Part.settings, priors.MixturePrior.settings, likelihoods.PoissonLikelihood.settings)
    if type(part).settings in inherited and any(
        a.kind in (a.VAR_POSITIONAL, a.VAR_KEYWORD) or not hasattr(part, a.name) for a in arguments
    ):
        raise _IndescribableError
    return part.settings()


def _kernel_settings(kernel: Any) -> dict[str, Any]:
    if type(kernel) not in KERNEL_OPTIONS or next(kernel.named_priors(), None):
        raise _IndescribableError
    dims = None if kernel.active_dims is None else kernel.active_dims.tolist()
    settings = {name: getattr(kernel, name) for name in KERNEL_OPTIONS[type(kernel)]} | {"active_dims": dims}
    return {name: value for name, value in settings.items() if value is not None}


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic) or (isinstance(value, Tensor) and value.ndim == 0):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple | nn.ModuleList):
        return [_plain(item) for item in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, nn.Module):
        inner = describe(value)
        if isinstance(value, priors.Components) or (inner["built_in"] and inner["settings"] is not None):
            return inner
    raise _IndescribableError
