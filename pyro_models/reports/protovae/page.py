"""ProtoVAE's report.html."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pyro_models.data.images import ImageSet
from pyro_models.protovae import ProtoVAE
from pyro_models.protovae.evaluation import ACTIVE_KL
from pyro_models.protovae.objectives.prototypical import PrototypicalPenalty
from pyro_models.reports.npdv.maps import palette
from pyro_models.reports.pages import shown, write_page
from pyro_models.reports.protovae.figures import curves, latent_factors, prototype_plane
from pyro_models.reports.protovae.traversals import FRAMES, REACH, Pictures, traverse

CURVE_POINTS = 400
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
    "training_seconds": "Seconds of training",
}


def write_report(path: Path, model: ProtoVAE, images: ImageSet, results: Mapping[str, Any]) -> None:
    """`results` is what metrics.json holds."""
    traversals, kl = traverse(model, images), model.latent_kl_
    active = np.flatnonzero(traversals.kl > ACTIVE_KL)
    sliders = [
        {"label": traversals.labels[k].split("\n"), "sheet": _sheet(traversals.frames[:, k])}
        for k in (active if len(active) else range(len(traversals.labels)))
    ]
    findings = {
        "kl": kl,
        "active_kl": ACTIVE_KL,
        "frames": FRAMES,
        "reach": REACH,
        "curves": [
            {"name": name, "steps": _thinned(x), "values": _thinned(y)} for name, x, y in curves(model)
        ],
        "prototypes": None,
    }
    matrix = None
    if images.grid is not None:
        names, shares = latent_factors(model, images)
        matrix = {"factors": images.grid.names, "rows": list(zip(names, shares.tolist(), strict=True))}
        if isinstance(model.model_.penalty, PrototypicalPenalty):
            plane, axis = prototype_plane(model, images)
            factors = images.grid.names
            space = {"points": plane.tolist(), "axis": axis, "colours": palette(len(factors))}
            findings["prototypes"] = {"factors": factors, **space}
    settings = {key: results.get(key) for key in ("method", "preset", "device")}
    settings |= results.get("settings", model.settings_)
    collapsed = f"No latent is in use: each has a KL below {ACTIVE_KL} nats. Train for longer."
    write_page(
        path,
        "ProtoVAE",
        findings,
        title=results.get("dataset", images.description),
        facts=[f"{len(images):,} images", f"{(kl > ACTIVE_KL).sum()} of {len(kl)} latents in use"],
        warnings=[] if len(active) else [collapsed],
        notes=[f"Data: {images.description}."],
        sliders=sliders,
        frames=FRAMES,
        reach=REACH,
        examples=len(traversals.frames),
        shape=traversals.originals.shape[1:3],
        pairs=[
            (_sheet(original[None, None]), _sheet(copy[None, None]))
            for original, copy in zip(traversals.originals, traversals.reconstructions, strict=True)
        ],
        matrix=matrix,
        prototypes=findings["prototypes"] is not None,
        scores={title: shown(results[key]) for key, title in SCORES.items() if key in results},
        settings={name: shown(value) for name, value in settings.items() if value is not None},
    )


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
