"""Compiled inner loops for large float32 tensors on a CPU. Each has a fallback in plain PyTorch.

They run the kernel's layers and their backward pass, the 2-D map's attraction and mesh, and the neighbours'
distances. The fallback serves small data, float64, CUDA and machines where numba does not load, and the tests
compare the two.
"""

import ctypes
import threading
import warnings
from collections.abc import Callable
from functools import cache, partial, wraps
from traceback import walk_tb
from typing import Any, TypeVar

import torch
from torch import Tensor

LEAST_WORK = 2**16
"""Elements below which a loop would not repay importing and compiling it."""
WORK_PER_THREAD = 2**16
_TASK = ctypes.CFUNCTYPE(None)
_uncompiled: list[Callable[..., Any]] = []
_registering, _pool = threading.Lock(), threading.Lock()

Function = TypeVar("Function", bound=Callable[..., Any])


def worth_compiling(tensor: Tensor, work: int) -> bool:
    return work >= LEAST_WORK and tensor.is_cpu and tensor.dtype == torch.float32 and _has_numba()


def loop(body: Callable[..., None]) -> Callable[..., None]:
    """Turn `body(start, stop, *arrays)` into `run(count, work, *tensors)`, on PyTorch's number of threads.

    The body handles items start to stop, and writes only what belongs to those. So the result does not
    depend on the threads. Numba compiles it at the first call, and keeps the code on disk if it can.
    """

    @wraps(body)
    def run(count: int, work: int, *arguments: Any) -> None:
        machine_code = _compiled(body)
        arrays = [a.detach().contiguous().numpy() if isinstance(a, Tensor) else a for a in arguments]
        parts = max(1, min(torch.get_num_threads(), work // WORK_PER_THREAD))
        bounds = [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
        on_threads([partial(machine_code, *span, *arrays) for span in bounds])

    return run


def compiled(function: Function) -> Function:
    """`function` of arrays as numba compiles it, or as it is if numba does not load."""
    return _compiled(function) if _has_numba() else function


def subroutine(function: Function) -> Function:
    """Let the loops of the same file call `function`. Numba's cache notices changes in no other file."""
    _uncompiled.append(function)
    return function


@cache
def _has_numba() -> bool:
    """Numba refuses to load beside a NumPy that is newer than itself."""
    try:
        import numba  # noqa: F401
    except ImportError as error:
        warnings.warn(f"the fit will be slower, since numba does not load: {error}", stacklevel=2)
        return False
    return True


@cache
def _compiled(body: Callable[..., None], *, parallel: bool = False) -> Any:
    import numba

    with _registering:
        while _uncompiled:
            numba.extending.register_jitable(_uncompiled.pop())
    # Sums may be reordered, which lets them vectorise. NaN and infinity keep their meaning.
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
    plain = numba.njit(parallel=parallel, **options)(body)
    try:
        machine_code = numba.njit(cache=True, parallel=parallel, **options)(body)
    except RuntimeError:  # No folder can be written.
        return plain

    def call(*arguments: Any) -> Any:
        nonlocal machine_code
        try:
            return machine_code(*arguments)
        except Exception as error:  # A damaged cache can raise anything, but always before the code has run.
            modules = (frame.f_globals.get("__name__") for frame, _ in walk_tb(error.__traceback__))
            if "numba.core.caching" not in modules:
                raise
            folder, machine_code = machine_code.stats.cache_path, plain
            warnings.warn(f"numba's cache in {folder} is full or damaged, and is not used", stacklevel=1)
            return plain(*arguments)

    return call


def on_threads(tasks: list[Callable[[], None]]) -> None:
    """Run the tasks on as many of numba's threads as PyTorch uses. A task must release the GIL to gain by it.

    On Linux those are PyTorch's own OpenMP threads. Any others would have to fight them for cores, since they
    spin for a while after every operation.
    """
    waiting, errors = iter(tasks), []

    def work() -> None:
        try:
            for task in waiting:
                task()
        except BaseException as error:  # It cannot pass through C.
            errors.append(error)

    threads = min(len(tasks), torch.get_num_threads())
    # Numba's fallback pool aborts the process if it is entered twice.
    if threads > 1 and _has_numba() and _pool.acquire(blocking=False):
        try:
            _in_parallel()(_TASK(work), torch.get_num_threads())
        finally:
            _pool.release()
    work()
    if errors:
        raise errors[0]


@cache
def _in_parallel() -> Callable[[Any, int], None]:
    import numba

    def on_each(task: Any, threads: int) -> None:
        for _ in numba.prange(threads):
            task()

    call = _compiled(on_each, parallel=True)

    def run(task: Any, threads: int) -> None:
        before = numba.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        call(task, threads)
        numba.set_num_threads(before)

    threads = torch.get_num_threads()
    numba.get_num_threads()  # Starting numba's pool sets OpenMP's number of threads, and so PyTorch's.
    torch.set_num_threads(threads)
    return run
