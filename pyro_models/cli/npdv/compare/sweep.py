"""`--vary`: one option of one part, at several values."""

import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sklearn.base import clone

from pyro_models.clustering import PartitionPosterior
from pyro_models.errors import InputError
from pyro_models.kernels import ARD, NNGPReLUKernel
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv import NPDV
from pyro_models.npdv.program import CONTRACTS
from pyro_models.visualization import TSNE, NeighbourGraph

DEFAULTS = {
    "kernel": ARD(NNGPReLUKernel),
    "likelihood": GaussianLikelihood(),
    "visualization": TSNE(),
    "graph": NeighbourGraph(),
    "clustering": PartitionPosterior(),
}


class Setting(NamedTuple):
    name: str
    value: float


@dataclass(frozen=True)
class Sweep:
    role: str
    option: str
    values: Sequence[float]

    @classmethod
    def parse(cls, words: Sequence[str]) -> "Sweep":
        """From [ROLE.]OPTION VALUE VALUE..., where the role is the prior unless named."""
        role, _, option = words[0].rpartition(".")
        values = sorted(set(map(_number, words[1:])))
        if len(values) < 2:
            raise InputError("--vary takes an option and two or more values, as in: concentration 0.1 1 10")
        if role and role not in CONTRACTS:
            raise InputError(f"--vary: no part is called {role}; the parts are {', '.join(CONTRACTS)}")
        return cls(role or "prior", option, values)

    @property
    def name(self) -> str:
        return self.option if self.role == "prior" else f"{self.role}.{self.option}"

    def over(self, model: NPDV) -> list[tuple[Setting | None, NPDV]]:
        """The model at each value; or as it is, if its part lacks the option."""
        if self.option not in _options(part := self._part(model)):
            return [(None, model)]
        return [
            (Setting(self.name, value), clone(model).set_params(**{self.role: self._at(part, value)}))
            for value in self.values
        ]

    def no_such_option(self, model: NPDV) -> str:
        options = ", ".join(_options(self._part(model))) or "none"
        return f"--vary: no {self.role} here has the option {self.option}; the first has {options}"

    def _part(self, model: NPDV) -> Any:
        return getattr(model, self.role) or DEFAULTS[self.role]

    def _at(self, part: Any, value: float) -> Any:
        try:
            if not isinstance(part, ARD):
                return type(part)(**part.settings() | {self.option: value})
            kernel = ARD(part.kind, **part.options | {self.option: value})
            kernel(1)
            return kernel
        except (AttributeError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"--vary {self.name} {value}: {error}") from None


def _options(part: Any) -> list[str]:
    if not isinstance(part, ARD):
        return list(inspect.signature(type(part)).parameters)
    parameters = inspect.signature(part.kind.__init__).parameters.values()
    return [p.name for p in parameters if isinstance(p.default, int | float)]


def _number(text: str) -> float:
    """An int if it is written as one, since some options must be whole."""
    try:
        if math.isfinite(value := float(text)):
            return int(text) if text.lstrip("+-").isdecimal() else value
    except ValueError:
        pass
    raise InputError(f"--vary takes an option and then numbers, and {text!r} is not one")
