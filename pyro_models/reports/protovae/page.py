"""ProtoVAE's report.html."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pyro_models.data.images import ImageSet
from pyro_models.protovae import ProtoVAE
from pyro_models.protovae.held_out import fit_problems
from pyro_models.protovae.objectives.divergence import ACTIVE_KL
from pyro_models.protovae.objectives.prototypical import PrototypicalPenalty
from pyro_models.reports.npdv.maps import palette
from pyro_models.reports.pages import shown, write_page
from pyro_models.reports.protovae.figures import curves, latent_factors, prototype_plane
from pyro_models.reports.protovae.traversals import FRAMES, Pictures, traverse

CURVE_POINTS = 400
LEAST_SHARE = 0.1
SCORES = {
    "factor_vae": "FactorVAE score",
    "beta_vae": "BetaVAE score",
    "dci": "DCI disentanglement",
    "dci_completeness": "DCI completeness",
    "dci_informativeness": "DCI informativeness",
    "mig": "MIG",
    "sap": "SAP",
    "protocol": "Scoring protocol",
    "reconstruction_loss": "Reconstruction, nats an image",
    "reconstruction_mse": "Mean squared error",
    "held_out_mse": "The same, on held-out images",
    "held_out_pca_mse": "That of PCA, on those",
    "training_seconds": "Seconds of training",
}


def write_report(
    path: Path,
    model: ProtoVAE,
    images: ImageSet,
    results: Mapping[str, Any],
    held_out: ImageSet | None = None,
) -> None:
    """`results` is what metrics.json holds."""
    traversals, kl = traverse(model, images, held_out), model.latent_kl_
    moves = traversals.moves
    sliders = [
        {
            "label": label.split("\n"),
            "sheet": _sheet(moves.frames[:, k]),
            "ring": k < moves.rings,
            "holds": "",
        }
        for k, label in enumerate(moves.labels[: moves.in_use or None])
    ]
    findings = {
        "kl": kl,
        "active_kl": ACTIVE_KL,
        "frames": FRAMES,
        "span": moves.span,
        "curves": [
            {"name": name, "steps": _thinned(x), "values": _thinned(y)} for name, x, y in curves(model)
        ],
        "prototypes": None,
    }
    matrix = None
    if images.grid is not None:
        names, shares = latent_factors(model, images)
        matrix = {"factors": images.grid.names, "rows": list(zip(names, shares.tolist(), strict=True))}
        for slider, held in zip(sliders, shares, strict=False):
            slider["holds"] = "" if model.networks_.disco else _holds(images.grid.names, held)
        if isinstance(model.model_.penalty, PrototypicalPenalty):
            plane, axis = prototype_plane(model, images)
            factors = images.grid.names
            space = {"points": plane.tolist(), "axis": axis, "colours": palette(len(factors))}
            findings["prototypes"] = {"factors": factors, **space}
    settings = {key: results.get(key) for key in ("method", "preset", "device")}
    settings |= results.get("settings", model.settings_)
    write_page(
        path,
        "ProtoVAE",
        findings,
        title=results.get("dataset", images.description),
        facts=[
            f"{results.get('images', len(images)):,} images",
            f"{(kl > ACTIVE_KL).sum()} of {len(kl)} latents in use",
        ],
        warnings=fit_problems({**results, "active_latents": moves.in_use}),
        notes=[f"Data: {images.description}."],
        sliders=sliders,
        frames=FRAMES,
        moved=moves.of,
        span=moves.span,
        examples=len(moves.frames),
        shape=traversals.originals.shape[1:3],
        pairs=_pairs(traversals.originals, traversals.reconstructions),
        unseen_pairs=_pairs(*traversals.unseen) if traversals.unseen else [],
        matrix=matrix,
        prototypes=findings["prototypes"] is not None,
        scores={title: shown(results[key]) for key, title in SCORES.items() if key in results},
        settings={name: shown(value) for name, value in settings.items() if value is not None},
    )


def _holds(factors: Sequence[str], shares: np.ndarray) -> str:
    """The one or two true factors of whose entropy a latent holds a tenth or more."""
    named = [k for k in np.argsort(-shares)[:2] if shares[k] >= LEAST_SHARE]
    return ", ".join(f"{shares[k]:.0%} of {factors[k]}" for k in named)


def _pairs(*rows: Pictures) -> list[list[str]]:
    return [[_sheet(tile[None, None]) for tile in pair] for pair in zip(*rows, strict=True)]


def _sheet(tiles: Pictures) -> str:
    """Tiles (example, position, H, W, 3) as one picture in a data URL, with a row for each position."""
    buffer = io.BytesIO()
    sheet = np.vstack([np.hstack(list(row)) for row in tiles.swapaxes(0, 1)])
    Image.fromarray(sheet).save(buffer, "JPEG", quality=95, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def _thinned(values: Any) -> np.ndarray:
    """The means of at most `CURVE_POINTS` runs of steps."""
    runs = np.array_split(np.asarray(values, dtype=float), min(len(values), CURVE_POINTS))
    return np.array([run.mean() for run in runs])
