"""A fitted model as JSON and tensors."""

from collections.abc import Mapping
from typing import Any

import torch
from linear_operator import to_dense
from torch import Tensor

from pyro_models.errors import InputError
from pyro_models.npdv.descriptions import describe, rebuild
from pyro_models.npdv.encoding import Encoding
from pyro_models.npdv.fitted import Fitted
from pyro_models.npdv.program import CONTRACTS, Parts, Program
from pyro_models.runtime.parts import Start
from pyro_models.runtime.seeding import seeded
from pyro_models.runtime.storage import prefixed, under


def describe_parts(program: Program) -> dict[str, Any]:
    return {role: describe(part) for role, part in program.parts().items()}


def rebuild_parts(descriptions: Mapping[str, Any], own: Mapping[str, Any]) -> Parts:
    if unknown := own.keys() - CONTRACTS.keys():
        raise InputError(f"no part is called {', '.join(unknown)}; the parts are {', '.join(CONTRACTS)}")
    return Parts(**{role: rebuild(role, descriptions[role], own.get(role)) for role in CONTRACTS})


def to_tensors(fitted: Fitted) -> dict[str, Tensor]:
    """The features are among them, since new rows are placed beside their neighbours."""
    data = fitted.program.data
    assert data.y is not None
    rows = {"fingerprints": fitted.fingerprints, "point_of": fitted.point_of}
    return {
        **prefixed("program.", fitted.program.tensors()),
        **prefixed(
            "encoding.", {name: torch.as_tensor(array) for name, array in vars(fitted.encoding).items()}
        ),
        **{name: torch.as_tensor(array) for name, array in rows.items()},
        **({} if data.y is data.features else {"y": data.y}),
        "features": data.features,
        "latents": fitted.moments[0],
        "kernel_probe": _probe(fitted.program),
    }


def from_tensors(parts: Parts, tensors: Mapping[str, Tensor], device: torch.device) -> Fitted:
    features, latents = tensors["features"].to(device), tensors["latents"].to(device)
    y = tensors["y"].to(device) if "y" in tensors else features
    sizes = (tensors[f"program.{name}"].shape[1] for name in ("visualization.embedding", "clustering.logits"))
    with seeded(0, device):
        program = Program(parts, Start(features, y, latents, torch.ones_like(latents[0]), *sizes))
    program.restore(under("program.", tensors))
    # A constraint or an option of the kernel that its description omits would change every result.
    if not torch.allclose(_probe(program), tensors["kernel_probe"], rtol=1e-3, atol=1e-5):
        raise InputError(
            "the kernel is not the one that was fitted; pass that to load, untrained: kernel=..."
        )
    encoding = Encoding(**{name: value.numpy() for name, value in under("encoding.", tensors).items()})
    return Fitted(program.eval(), encoding, tensors["fingerprints"].numpy(), tensors["point_of"].numpy())


@torch.no_grad()
def _probe(program: Program) -> Tensor:
    values: Tensor = to_dense(program.model.kernel(program.model.likelihood.inducing[:8].double()))
    return values.cpu()
