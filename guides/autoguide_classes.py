"""Which of Pyro's autoguides can guide the latents, and the names under which they are saved."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

from pyro.infer import autoguide

from pyro_models.errors import InputError

BASES = (autoguide.AutoGuide, autoguide.AutoMessenger)
BY_NAME: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        autoguide.AutoDelta,
        autoguide.AutoDiagonalNormal,
        autoguide.AutoGaussian,
        autoguide.AutoHierarchicalNormalMessenger,
        autoguide.AutoIAFNormal,
        autoguide.AutoLowRankMultivariateNormal,
        autoguide.AutoMultivariateNormal,
        autoguide.AutoNormal,
        autoguide.AutoNormalMessenger,
        autoguide.AutoNormalizingFlow,
        autoguide.AutoRegressiveMessenger,
        autoguide.AutoStructured,
    )
}
"""A saved model's name is looked up here, and nowhere else."""
REFUSED: dict[type, str] = {
    autoguide.AutoDiscreteParallel: "guides discrete sites, and the latents are continuous; use AutoNormal",
    autoguide.AutoLaplaceApproximation: (
        "trains a point, and needs a positive definite Hessian there, which the latents' symmetries rule "
        "out; use AutoDelta for the point, or AutoMultivariateNormal for a joint Gaussian"
    ),
}
OWN_OPTIONS = {
    "init_loc_fn": "the latents start at the principal components, where the inducing points are",
    "create_plates": "the schedule draws the minibatches",
}


def is_autoguide(value: object) -> bool:
    """Whether this is an autoguide's class, a `partial` of one, or an instance."""
    value = value.func if isinstance(value, partial) else value
    return issubclass(value if isinstance(value, type) else type(value), BASES)


def resolve(given: Any, options: Mapping[str, Any]) -> tuple[type, dict[str, Any]]:
    """The class and all its options, from a name, a class or a `partial`."""
    if isinstance(given, partial):
        if given.args:
            raise InputError("give an autoguide's options to partial by name; NPDV supplies the model")
        given, options = given.func, {**given.keywords, **options}
    if isinstance(given, BASES):
        name = type(given).__name__
        raise InputError(
            f"guide must be the class {name}, not an instance, which is tied to another model; "
            f"for options, pass functools.partial({name}, ...)"
        )
    kind = BY_NAME.get(given) if isinstance(given, str) else given
    if not isinstance(kind, type) or not is_autoguide(kind):
        raise InputError(f"an autoguide is a class, or one of the names {', '.join(BY_NAME)}; not {given!r}")
    for refused, cause in REFUSED.items():
        if issubclass(kind, refused):
            raise InputError(f"the guide {kind.__name__} {cause}")
    for name in OWN_OPTIONS.keys() & options.keys():
        raise InputError(f"the guide {kind.__name__} cannot be given {name}: {OWN_OPTIONS[name]}")
    try:
        _signature(kind).bind(None, None, **options)
    except TypeError as error:
        raise InputError(f"the guide {kind.__name__} cannot be built: {error}") from None
    return kind, dict(options)


def takes_a_start(kind: type) -> bool:
    """Pyro's flows ignore `init_loc_fn`, even where they accept it."""
    is_flow = issubclass(kind, autoguide.AutoNormalizingFlow)
    return not is_flow and "init_loc_fn" in _signature(kind).parameters


def _signature(kind: Any) -> inspect.Signature:
    return inspect.signature(kind.__init__)
