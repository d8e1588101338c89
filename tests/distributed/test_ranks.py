import sys

import pytest
import torch

from pyro_models.cli import protovae
from pyro_models.errors import InputError
from pyro_models.runtime import distributed
from pyro_models.runtime.devices import resolve_device


def exchange():
    hook, found = sys.excepthook, []
    for _ in range(2):  # as a second fit would
        with distributed.joined(torch.device("cpu")) as ranks:
            share, first = ranks.share(torch.arange(5)), torch.full((2, 3), ranks.rank + 7).T
            sums = ranks.sum(share.sum(), torch.eye(2) / 4)
            ranks.broadcast(first)
            agreed = ranks.any(ranks.rank == 1, False)
            found.append([ranks.writes, share.tolist(), *(x.tolist() for x in (*sums, first)), agreed])
    assert not torch.distributed.is_initialized()
    assert sys.excepthook is hook
    return found


def test_two_ranks_share_sum_and_agree(on_ranks):
    common = [10, [[0.5, 0], [0, 0.5]], [[7, 7]] * 3, (True, False)]
    assert on_ranks(exchange) == [[[True, [0, 1, 2], *common]] * 2, [[False, [3, 4], *common]] * 2]


def test_without_torchrun_a_process_is_alone(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert exchange()[0] == [True, [0, 1, 2, 3, 4], 10, [[0.25, 0], [0, 0.25]], [[7, 7]] * 3, (False, False)]


@pytest.fixture
def _as_rank_3(monkeypatch):
    for name, value in {
        "TORCHELASTIC_RUN_ID": "x",
        "RANK": "3",
        "LOCAL_RANK": "1",
        "WORLD_SIZE": "4",
    }.items():
        monkeypatch.setenv(name, value)


@pytest.mark.usefixtures("_as_rank_3")
def test_each_process_takes_the_gpu_of_its_local_rank(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert resolve_device("auto") == resolve_device("cuda") == torch.device("cuda:1")
    with pytest.raises(InputError, match="use device cuda, not cuda:0"):
        resolve_device("cuda:0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(InputError, match="cuda:1 was asked for, but PyTorch sees 1"):
        resolve_device("auto")


@pytest.mark.usefixtures("_as_rank_3")
def test_only_fit_runs_under_torchrun(capsys):
    assert protovae.main(["score", "anywhere", "--dataset", "sprites-xy"]) == 1
    assert "without torchrun" in capsys.readouterr().err
