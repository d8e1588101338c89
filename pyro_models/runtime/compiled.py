"""Compiled inner loops for large float32 tensors on a CPU. Each has a fallback in plain PyTorch."""

import ctypes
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
_TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_uncompiled: list[Callable[..., Any]] = []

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
        _on_threads([partial(machine_code, *span, *arrays) for span in bounds])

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
def _compiled(body: Callable[..., None]) -> Any:
    import numba

    while _uncompiled:
        numba.extending.register_jitable(_uncompiled.pop())
    # Sums may be reordered, which lets them vectorise. NaN and infinity keep their meaning.
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
    plain = numba.njit(**options)(body)
    try:
        machine_code = numba.njit(cache=True, **options)(body)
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


def _on_threads(tasks: list[Callable[[], None]]) -> None:
    """Run the tasks on PyTorch's own OpenMP threads, or in turn if those cannot be reached.

    Those threads spin for a while after every operation, so any others would have to fight them for cores.
    """
    waiting, errors = iter(tasks), []

    def work(_: object = None) -> None:
        try:
            for task in waiting:
                task()
        except BaseException as error:  # It cannot pass through C.
            errors.append(error)

    if len(tasks) > 1 and (parallel := _openmp_parallel()):
        parallel(_TASK(work), None, torch.get_num_threads(), 0)
    work()
    if errors:
        raise errors[0]


@cache
def _openmp_parallel() -> Any:
    """`GOMP_parallel(function, data, threads, flags)` in the OpenMP runtime that PyTorch loaded."""
    try:
        parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    except (AttributeError, OSError):
        return None
    parallel.argtypes, parallel.restype = [_TASK, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint], None
    return parallel
