"""Two ways to run several processes on loopback: `on_ranks` is cheap, and `torchrun` is the real one."""

import itertools
import multiprocessing
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

PATIENCE = 600
"""Seconds after which the processes count as hung."""
LOOPBACK = {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1], "OMP_NUM_THREADS": "1"}
PRELOADED = ["torch._dynamo", "pyro_models.npdv", "pyro_models.cli.protovae.commands", "pytest"]

# Test modules cannot be imported by name, so a new process finds its function by the file's path.
WORKER = """
import os, runpy, torch
os.environ.update(environment)
torch.set_num_threads(1)
torch.save(runpy.run_path(path)[name](*args), result)
"""


@pytest.fixture
def on_ranks(tmp_path_factory):
    """on_ranks(function, *args) lists what a top-level function returns on each of two ranks.

    The processes see torchrun's variables, and are forks of one server, which imports torch once.
    With `may_fail`, a rank that died gives None. Results are tensors and plain values.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)

    def run(function, *args, size=2, may_fail=False):
        store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
        shared = LOOPBACK | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(store.port)}
        shared |= {"TORCHELASTIC_RUN_ID": "test", "TORCHELASTIC_USE_AGENT_STORE": "True"}
        call = {"path": function.__code__.co_filename, "name": function.__name__, "args": args}
        folder = tmp_path_factory.mktemp("ranks")
        results, workers = [folder / f"{rank}.pt" for rank in range(size)], []
        for rank, result in enumerate(results):
            own = {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": str(size)}
            names = call | {"environment": shared | own, "result": result}
            workers.append(context.Process(target=exec, args=(WORKER, names)))
            workers[-1].start()
        _wait(workers, may_fail)
        assert may_fail or [worker.exitcode for worker in workers] == [0] * size
        return [torch.load(result) if result.exists() else None for result in results]

    return run


def _wait(workers, may_fail):
    try:
        for tick in itertools.count():
            codes = [worker.exitcode for worker in workers]
            if None not in codes or (any(codes) and not may_fail):
                return
            assert tick < 20 * PATIENCE, "the processes hang"
            time.sleep(0.05)
    finally:
        for worker in workers:
            worker.kill()
            worker.join()


@pytest.fixture
def torchrun():
    """torchrun(script, *arguments, restarts=0) runs two processes. Each imports torch, which is slow."""

    def run(*command, restarts=0):
        options = ["--nproc-per-node=2", f"--max-restarts={restarts}", "--local-addr=127.0.0.1"]
        options += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
        return subprocess.run(
            [sys.executable, "-m", "torch.distributed.run", *options, *map(str, command)],
            env=os.environ | LOOPBACK,
            cwd=Path(__file__).parents[2],
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    return run
