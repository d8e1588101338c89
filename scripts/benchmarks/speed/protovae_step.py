"""Seconds a step and arithmetic rates of ProtoVAE's training step, beside the plain one."""

import argparse
import itertools
import platform
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyro
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.markdown import table
from benchmarks.speed.protovae_plain import PlainStep
from pyro_models.cli.command import Parser, run
from pyro_models.data.images.arrays import ArrayImages
from pyro_models.protovae import Acceleration, Architecture, presets
from pyro_models.protovae.autoencoder import Autoencoder, Parts
from pyro_models.protovae.objectives.base import Sizes
from pyro_models.protovae.training.acceleration import Runner
from pyro_models.protovae.training.minibatches import Minibatches
from pyro_models.protovae.training.plans import VAEPlan
from pyro_models.protovae.training.trainer import Trainer
from pyro_models.runtime.devices import resolve_device
from pyro_models.runtime.seeding import seeded

Step = Callable[[], object]

_TINY = Architecture((4,), (4,), (4,), 8, (8,))
SIZES = {
    "paper": (presets.DSPRITES, 1),
    "colour": (presets.SHAPES3D, 3),
    "tiny": (replace(presets.DSPRITES, latent_dim=2, batch_size=4, image_size=8, architecture=_TINY), 1),
}
"""A preset, and the images' channels."""
ON_CUDA = {
    "tuned, fused, bf16": Acceleration(fused=True, bf16=True),
    "tuned, fused, bf16, graph": Acceleration(fused=True, bf16=True, graph=True),
}
COMPILED = {
    "tuned, fused, bf16, graph, compile": Acceleration(fused=True, bf16=True, graph=True, compile=True)
}
HEADER = ("Step", "Seconds", "Steps/s", "Ratio", "GFLOP/s", "Of peak", "GFLOP executed", "Executed, of peak")


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="paper", help="default: paper")
    parser.add_argument("--device", default="auto", metavar="D", help="auto (default), cpu, cuda or cuda:N")
    parser.add_argument(
        "--rounds", type=int, choices=range(1, 100), default=2, metavar="N", help="default: 2"
    )
    parser.add_argument("--compile", action="store_true", help="on CUDA, add a compiled row (minutes)")
    parser.set_defaults(handler=_report)
    return run(parser, argv)


class Workload:
    """The same untrained networks and random images for every row."""

    def __init__(self, size: str, device: torch.device) -> None:
        self.preset, channels = SIZES[size]
        self.device, self.shape = device, (channels, self.preset.image_size, self.preset.image_size)
        pixels = np.random.default_rng(0).integers(256, size=(4 * self.preset.batch_size, *self.shape))
        images = ArrayImages(pixels.astype(np.uint8))
        self.batches = Minibatches(images, self.shape, self.preset.batch_size, 0, device, resident=True)

    def plain(self, channels_last: bool = False) -> Step:
        step, counter = (
            PlainStep(self._networks(), self.preset.learning_rate, channels_last),
            itertools.count(),
        )
        return lambda: step(self.batches.draw(next(counter))[0])

    def tuned(self, options: Acceleration) -> Step:
        vae, counter = self._networks(), itertools.count()
        plan = VAEPlan(
            vae, self.batches, self.preset.steps, self.preset.learning_rate, Runner(options=options)
        )
        return lambda: Trainer(vae, 0).step(plan, next(counter))

    def _networks(self) -> Autoencoder:
        sizes = Sizes(self.shape, int(self.preset.latent_dim), self.preset.architecture)
        with seeded(0, self.device):
            return Autoencoder(sizes, self.preset.objective, Parts(), self.device)


def gigaflops(step: Step) -> float:
    with FlopCounterMode(display=False) as counter:
        step()
    return float(counter.get_total_flops()) / 1e9


def seconds_each(step: Step, device: torch.device, least: float) -> float:
    """The mean over as many calls as take `least` seconds. It waits for a GPU after 1, 2, 4... calls."""
    started, done = time.perf_counter(), 0
    while not done or time.perf_counter() - started < least:
        for _ in range(more := max(1, done)):
            step()
        done += more
        if device.type == "cuda":
            torch.cuda.synchronize(device)
    return (time.perf_counter() - started) / done


def peak_rate(device: torch.device, dtype: torch.dtype, side: int) -> float:
    """GFLOP/s in the quickest of ten products of square matrices."""
    a, b, out = torch.rand(3, side, side, device=device, dtype=dtype)
    product = partial(torch.mm, a, b, out=out)
    return 2 * side**3 / 1e9 / min(seconds_each(product, device, 0) for _ in range(10))


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    about = Path("/proc/cpuinfo")
    lines = about.read_text().splitlines() if about.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.machine()}, threads: {torch.get_num_threads()}"


def _report(args: argparse.Namespace) -> None:
    device, tiny = resolve_device(args.device), args.size == "tiny"
    work, on_gpu = Workload(args.size, device), device.type == "cuda"
    extra = (ON_CUDA | (COMPILED if args.compile else {})) if on_gpu else {}
    steps = {
        "plain": work.plain(),
        "plain, channels last": work.plain(True),
        "tuned": work.tuned(Acceleration()),
    }
    with pyro.validation_enabled(False):
        executed = {name: gigaflops(step) for name, step in steps.items()}  # which also warms them up
        for name, options in extra.items():
            steps[name], executed[name] = work.tuned(options), executed["tuned"]
            seconds_each(steps[name], device, 0)
        # The rows take turns, so that other load on the machine slows them equally.
        rounds = [
            {name: seconds_each(step, device, 0 if tiny else 1) for name, step in steps.items()}
            for _ in range(args.rounds)
        ]
    seconds = {name: statistics.median(times[name] for times in rounds) for name in steps}
    side = 64 if tiny else 8192 if on_gpu else 2048
    peaks = {dtype: peak_rate(device, dtype, side) for dtype in [torch.float32, *[torch.bfloat16] * on_gpu]}

    def rows() -> Iterator[list[str]]:
        for name, each in seconds.items():
            peak, rate = peaks[torch.bfloat16 if name in extra else torch.float32], executed["plain"] / each
            speed = [f"{each:.4g}", f"{1 / each:.4g}", f"{seconds['plain'] / each:.2f}", f"{rate:.1f}"]
            done = [f"{executed[name]:.4g}", f"{executed[name] / each / peak:.0%}"]
            yield [name, *speed, f"{rate / peak:.0%}", *done]

    measured = " and ".join(f"{rate:.0f} GFLOP/s in {str(dtype)[6:]}" for dtype, rate in peaks.items())
    note = (
        f"{hardware(device)}; torch {torch.__version__}. Batches of {work.preset.batch_size} images "
        f"{work.shape}, {work.preset.latent_dim} latents; the median of {args.rounds} rounds. "
        f"The matrix-multiply peak is {measured}. FLOPs are PyTorch's count for convolutions and matrix "
        "products, forward and backward, with two to a multiply-add. GFLOP/s credits every row with the "
        "plain step's count; the last two columns use the row's own."
    )
    if on_gpu:
        note += " PyTorch lets float32 convolutions use TF32, so those rows can exceed their peak."
    print(table(f"ProtoVAE's step, {args.size} size", HEADER, rows(), note))
