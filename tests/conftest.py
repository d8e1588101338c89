import gc
import os
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

FACTORIES = {
    getattr(torch, name)
    for name in "arange empty eye full linspace ones rand randint randn randperm tensor zeros".split()  # noqa: SIM905
} | {torch.fft.fftfreq, torch.fft.rfftfreq}


def pytest_collection_finish():
    """The imported modules are millions of objects, which each full collection would otherwise visit."""
    gc.freeze()
    gc.set_threshold(20_000)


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


class Transfers(TorchFunctionMode):
    """Notes the calls that would move values between a GPU and the host."""

    NAMES = frozenset("item tolist numpy cpu __bool__ __int__ __float__ __index__ tensor new_tensor".split())  # noqa: SIM905

    def __init__(self, seen):
        super().__init__()
        self.seen = seen

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.seen |= {func.__name__} & self.NAMES
        return func(*args, **(kwargs or {}))


class Operators(TorchDispatchMode):
    """Notes the operators that would wait for a GPU, backward ones too, and the convolutions' types."""

    WAITING = frozenset(
        {"_local_scalar_dense", "nonzero", "masked_select", "equal", "_unique2", "_linalg_check_errors"}
    )

    def __init__(self):
        super().__init__()
        self.seen, self.types = set(), set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.overloadpacket.__name__
        self.seen |= {name} & self.WAITING
        if name.startswith("index") and isinstance(args[1], list):
            self.seen |= {"mask" for index in args[1] if index is not None and index.dtype == torch.bool}
        if name in ("convolution", "addmm"):
            self.types.add(args[1].dtype)
        return func(*args, **(kwargs or {}))


@pytest.fixture
def host_reads():
    """`with host_reads() as watch` gathers in `watch.seen` whatever would make the host wait for a GPU."""

    @contextmanager
    def watching():
        operators = Operators()
        with Transfers(operators.seen), operators:
            yield operators

    return watching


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
