"""Train ProtoVAE with convolutions on generated rooms, with and without the departures from its paper."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from statistics import fmean

from pyro_models.data.images import Rooms
from pyro_models.metrics import QUICK
from pyro_models.protovae import Aids, Architecture, Prototypical, ProtoVAE
from pyro_models.protovae.evaluation import evaluate
from pyro_models.protovae.objectives.prototypical import DEPARTURES

FORMS = {
    "printed": (),
    "all-but-detach": tuple(name for name in DEPARTURES if name != "detach_kl"),
    "all": DEPARTURES,
}
"""The departures that each form has on."""
HEADER = """\
| Departures | Learning rate | Seed | DCI | MIG | Squared error | KL | Largest latent's KL | L_D |
|---|---|---|---|---|---|---|---|---|"""


def estimator(form: str, learning_rate: float, seed: int, steps: int) -> ProtoVAE:
    """The paper's weights for 3DShapes, on narrower networks at 32 pixels a side."""
    printed = Prototypical(20, 20, 20, 2, discriminator_learning_rate=learning_rate / 2, episode_size=8)
    return ProtoVAE(
        max_steps=steps,
        objective=replace(printed, **dict.fromkeys(FORMS[form], True)),
        architecture=Architecture((16, 32, 32), (32, 32, 16), (16, 32, 32), discriminator_widths=(256,) * 3),
        batch_size=64,
        learning_rate=learning_rate,
        image_size=32,
        aids=Aids(pixel_weight=4),
        device="cpu",
        random_state=seed,
    )


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--departures", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--learning-rate", type=float, default=6e-4)
    parser.add_argument("--steps", type=int, default=6000)
    args, images = parser.parse_args(argv), Rooms()
    print(HEADER)
    for form, seed in product(args.departures, args.seeds):
        model = estimator(form, args.learning_rate, seed, args.steps).fit(images)
        scores, kl = evaluate(model, images, replace(QUICK, further=False)), model.latent_kl_
        l_d = fmean(model.history_["discriminator"][-100:])
        print(
            f"| `{form}` | {args.learning_rate:g} | {seed} | {scores['dci']:.2f} | {scores['mig']:.2f} "
            f"| {scores['reconstruction_mse']:.4f} | {kl.sum():.0f} | {kl.max():.1f} | {l_d:.2f} |",
            flush=True,
        )
    return 0
