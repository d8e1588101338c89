import os
from pathlib import Path

import pytest
import torch
from torch.overrides import TorchFunctionMode

FACTORIES = {
    getattr(torch, name)
    for name in "arange empty eye full linspace ones rand randint randn randperm tensor zeros".split()  # noqa: SIM905
} | {torch.fft.fftfreq, torch.fft.rfftfreq}


class StrayTensorsToMeta(TorchFunctionMode):
    """Stands in for a GPU: a tensor made without `device=` lands on another device than the data."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func in FACTORIES and kwargs.get("device") is None:
            made = func(*args, **kwargs)
            # CUDA operations accept CPU scalars, so those are no mistake.
            return made.to("meta") if made.ndim else made
        return func(*args, **kwargs)


@pytest.fixture
def stray_tensors_to_meta():
    return StrayTensorsToMeta()


@pytest.fixture(scope="session")
def real_data():
    """real_data("mnist") is that path under $PYRO_MODELS_DATA, or skips the test."""

    def find(relative):
        root = os.environ.get("PYRO_MODELS_DATA")
        if not root or not (Path(root) / relative).exists():
            pytest.skip(f"needs {relative} under $PYRO_MODELS_DATA")
        return Path(root) / relative

    return find


@pytest.fixture
def cuda():
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return torch.device("cuda")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)
