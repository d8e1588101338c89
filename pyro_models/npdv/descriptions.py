"""Parts as JSON, and back. Only the library's own classes are looked up by name: loading imports nothing."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from gpytorch import kernels
from torch import Tensor, nn

from pyro_models import clustering, guides, likelihoods, priors, visualization
from pyro_models.errors import InputError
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
_PACKAGES = (clustering, guides, likelihoods, priors, visualization)
_EXPORTED = [getattr(package, name) for package in _PACKAGES for name in package.__all__]
KNOWN: dict[str, type] = {
    kind.__name__: kind for kind in (*KERNEL_OPTIONS, *_EXPORTED) if isinstance(kind, type)
}


def describe(part: nn.Module) -> dict[str, Any]:
    """`settings` is None if JSON cannot hold them."""
    part = part.base_kernel if isinstance(part, AnyPrecision) else part
    kind = type(part)
    try:
        settings = part.settings() if isinstance(part, Part) else _kernel_settings(part)
        plain = json.loads(json.dumps(settings, default=_plain))
    except (AttributeError, KeyError, TypeError):
        plain = None
    return {"class": kind.__name__, "built_in": KNOWN.get(kind.__name__) is kind, "settings": plain}


def rebuild(role: str, description: Mapping[str, Any], own: Any = None) -> Any:
    """`own` is the user's class, which gets the saved settings, or an untrained instance."""
    name, settings = description["class"], description["settings"]
    if isinstance(own, Part | type):
        _check_same(role, description, own)
    if own is not None and not isinstance(own, type):
        return own
    if settings is None or (own is None and not description["built_in"]):
        hint = name if settings is not None else f"{name}(...)"
        raise InputError(
            f"the model was fitted with a {role} of your own; pass it to load as {role}={hint}, "
            f"or to the command as --{role} FILE.py:{hint}"
        )
    if own is None and name not in KNOWN:
        raise InputError(f"this release has no {role} {name}; upgrade pyro-npdv")
    kind = own or KNOWN[name]
    if name == "NeighbourAgreement":  # Older models have this setting, which only training used.
        settings = {key: value for key, value in settings.items() if key != "cohesion"}
    if kind in (kernels.AdditiveKernel, kernels.ProductKernel):
        return kind(*(rebuild(role, term) for term in settings["kernels"]))
    nested = {k: rebuild(role, v) for k, v in settings.items() if isinstance(v, dict) and "built_in" in v}
    return kind(**(settings | nested))


def _check_same(role: str, description: Mapping[str, Any], own: Part | type) -> None:
    """Two priors can have the same tensors, so the wrong one would load without complaint."""
    name = (own if isinstance(own, type) else type(own)).__name__
    if name != description["class"]:
        raise InputError(f"the model's {role} is a {description['class']}, not a {name}")
    if isinstance(own, Part) and description["settings"] not in (None, given := describe(own)["settings"]):
        raise InputError(f"the model's {role} has the settings {description['settings']}, not {given}")


def _kernel_settings(kernel: Any) -> dict[str, Any]:
    if next(kernel.named_priors(), None):
        raise TypeError("priors on hyperparameters are not described")
    settings = {name: getattr(kernel, name) for name in (*KERNEL_OPTIONS[type(kernel)], "active_dims")}
    return {name: value for name, value in settings.items() if value is not None}


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | Tensor):
        return value.tolist()
    if isinstance(value, nn.ModuleList):
        return list(value)
    if (
        isinstance(value, nn.Module)
        and (inner := describe(value))["built_in"]
        and inner["settings"] is not None
    ):
        return inner
    raise TypeError
