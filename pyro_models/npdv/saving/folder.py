"""A fitted model as JSON and tensors. Their keys are the saved format: see docs/architecture.md."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import Any

import numpy as np
import torch
from linear_operator import to_dense
from torch import Tensor

from pyro_models.errors import InputError
from pyro_models.likelihoods import SparseGP
from pyro_models.npdv.inference.schedule import Schedule
from pyro_models.npdv.inputs.emptiness import Emptiness
from pyro_models.npdv.inputs.encoding import Encoding
from pyro_models.npdv.inputs.far_groups import FarGroups
from pyro_models.npdv.inputs.side.inputs import SideInputs
from pyro_models.npdv.posterior.consensus import Consensus
from pyro_models.npdv.posterior.edits import Edits
from pyro_models.npdv.posterior.fitted import Fitted
from pyro_models.npdv.posterior.pool import Pool
from pyro_models.npdv.program import CONTRACTS, Parts, Program
from pyro_models.npdv.saving.migrations import migrate_model
from pyro_models.npdv.saving.part_specs import describe, rebuild
from pyro_models.runtime.devices import resolve_device
from pyro_models.runtime.parts import Start
from pyro_models.runtime.seeding import seeded
from pyro_models.runtime.shards import Shard
from pyro_models.runtime.storage import load_folder, prefixed, save_folder, under
from pyro_models.runtime.training.history import History

_KIND = "NPDV"
_SIZES = "program.likelihood.sizes."


@dataclass(frozen=True)
class Saved:
    options: dict[str, Any]
    """NPDV's arguments."""
    pool: Pool
    history: History
    """The central chain's."""
    feature_names: Any
    layer: str | None = None
    """The AnnData layer that was fitted, if any."""


def write_model(folder: str | os.PathLike[str], saved: Saved) -> None:
    schedule, seed, standardize = (
        saved.options[name] for name in ("schedule", "random_state", "standardize")
    )
    config = {
        "parts": describe_parts(saved.pool.chains[0].program),
        "schedule": {
            name: np.asarray(value).item() for name, value in asdict(schedule or Schedule()).items()
        },
        "standardize": np.asarray(standardize).item(),
        "random_state": int(seed) if isinstance(seed, Integral) else None,
        "latent_dim": None if saved.options["latent_dim"] is None else int(saved.options["latent_dim"]),
        "max_clusters_given": saved.options["max_clusters"] is not None,
        "feature_names": None if saved.feature_names is None else list(saved.feature_names),
        "history": saved.history,
    }
    if saved.layer is not None:
        config["layer"] = saved.layer
    if saved.pool.consensus:
        config["n_chains"] = len(saved.pool.chains)
    if saved.pool.edits != Edits():
        config["edits"] = asdict(saved.pool.edits)
    save_folder(folder, _KIND, config, _pool_tensors(saved.pool))


def read_model(folder: str | os.PathLike[str], device: str | torch.device, own: Mapping[str, Any]) -> Saved:
    config, tensors = load_folder(folder, _KIND, migrate_model)
    try:
        if isinstance(given := own.get("likelihood"), SparseGP) and under(_SIZES, tensors):
            own = {**own, "likelihood": given.for_columns(len(tensors["encoding.offset"]))}  # As the fit did.
        parts = rebuild_parts(config["parts"], own)
        pool = _read_pool(parts, tensors, config.get("n_chains", 1), resolve_device(device))
        pool.edits = Edits.restored(config["edits"]) if "edits" in config else Edits()
        options = {
            **vars(parts),
            **{name: config[name] for name in ("standardize", "random_state", "latent_dim")},
            "n_components": pool.chains[0].program.model.visualization.embedding.shape[1],
            "n_chains": len(pool.chains),
            "max_clusters": len(tensors["program.clustering.cluster_of"])
            if config["max_clusters_given"]
            else None,
            "schedule": Schedule(**config["schedule"]),
            "device": device,
        }
        return Saved(options, pool, config["history"], config["feature_names"], config.get("layer"))
    except InputError:
        raise
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        cause = " ".join(repr(error).split())[:300]
        raise InputError(f"{folder} does not describe a model that can be built: {cause}") from error


def describe_parts(program: Program) -> dict[str, Any]:
    return {role: describe(part) for role, part in program.parts().items()}


def rebuild_parts(descriptions: Mapping[str, Any], own: Mapping[str, Any]) -> Parts:
    if unknown := own.keys() - {*CONTRACTS, "components"}:
        raise InputError(f"no part is called {', '.join(unknown)}; the parts are {', '.join(CONTRACTS)}")
    family = own.get("components")
    if family is not None and "components" not in (descriptions["prior"]["settings"] or ()):
        raise InputError("the model's prior was not given components")
    return Parts(
        **{role: rebuild(role, descriptions[role], own.get(role), components=family) for role in CONTRACTS}
    )


def to_tensors(fitted: Fitted) -> dict[str, Tensor]:
    """The features are among them, since new rows are placed beside their neighbours."""
    data = fitted.program.data
    assert data.y is not None
    rows = {"fingerprints": fitted.fingerprints, "point_of": fitted.point_of}
    rows |= {f"side.{name}": array for name, array in fitted.side.arrays().items()}
    if fitted.far_groups:
        rows |= {f"far_groups.{name}": array for name, array in vars(fitted.far_groups).items()}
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
        "emptiness": torch.tensor(int(fitted.emptiness)),
        **({"sample_size": torch.tensor(fitted.sample_size)} if fitted.sample_size else {}),
    }


def from_tensors(parts: Parts, tensors: Mapping[str, Tensor], device: torch.device) -> Fitted:
    features, latents = tensors["features"].to(device), tensors["latents"].to(device)
    y = tensors["y"].to(device) if "y" in tensors else features
    sizes = (
        tensors[f"program.{name}"].shape[-1] for name in ("visualization.embedding", "clustering.cluster_of")
    )
    side = SideInputs.restored({name: value.numpy() for name, value in under("side.", tensors).items()})
    given = side.by_point(tensors["point_of"].numpy(), device)
    sample_size = int(tensors["sample_size"]) if "sample_size" in tensors else None
    shard, spreads = Shard(len(y)) if sample_size else None, torch.ones_like(latents[0])
    with seeded(0, device):
        program = Program(parts, Start(features, y, latents, spreads, *sizes, **given, shard=shard))
    program.restore(under("program.", tensors))
    # A constraint or an option of the kernel that its description omits would change every result.
    if not torch.allclose(_probe(program), tensors["kernel_probe"], rtol=1e-3, atol=1e-5):
        raise InputError(
            "the kernel is not the one that was fitted; pass that to load, untrained: kernel=..."
        )
    encoding = Encoding(**{name: value.numpy() for name, value in under("encoding.", tensors).items()})
    far = {name: value.numpy() for name, value in under("far_groups.", tensors).items()}
    rows = tensors["fingerprints"].numpy(), tensors["point_of"].numpy()
    emptiness = Emptiness(int(tensors.get("emptiness", Emptiness.COUNTED)))
    return Fitted(
        program.eval(), encoding, *rows, FarGroups(**far) if far else None, side, emptiness, sample_size
    )


def _pool_tensors(pool: Pool) -> dict[str, Tensor]:
    """The central chain's, under the keys of a lone fit. Of another chain, only those that differ."""
    central = to_tensors(pool.chains[pool.lead])
    if pool.consensus is None:
        return central
    tensors = prefixed("consensus.", {name: torch.as_tensor(v) for name, v in vars(pool.consensus).items()})
    for number, chain in enumerate(pool.chains):
        if number != pool.lead:
            own = {name: t for name, t in to_tensors(chain).items() if not _same(t, central.get(name))}
            tensors |= prefixed(f"chain-{number}.", own)
    return central | tensors


def _read_pool(parts: Parts, tensors: Mapping[str, Tensor], n_chains: int, device: torch.device) -> Pool:
    if n_chains == 1:
        return Pool([from_tensors(parts, tensors, device)])
    consensus = Consensus(**{name: value.numpy() for name, value in under("consensus.", tensors).items()})
    numbers = {name.partition(".")[0] for name in under("chain-", tensors)} | {str(consensus.lead)}
    if len(numbers) != n_chains or numbers != set(map(str, range(n_chains))):
        raise ValueError(f"it does not hold {n_chains} chains")
    shared = {**tensors, "features": tensors["features"].to(device)}
    chains = [from_tensors(parts, shared | under(f"chain-{c}.", tensors), device) for c in range(n_chains)]
    return Pool(chains, consensus)


def _same(ours: Tensor, theirs: Tensor | None) -> bool:
    if theirs is None or ours.shape != theirs.shape:
        return False
    return bool(((ours == theirs) | (ours.isnan() & theirs.isnan())).all())


@torch.no_grad()
def _probe(program: Program) -> Tensor:
    values: Tensor = to_dense(program.model.kernel(program.model.likelihood.inducing[:8].double()))
    return values.cpu()
