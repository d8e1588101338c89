import sys
from contextlib import nullcontext
from unittest.mock import MagicMock

import pytest
import torch

from pyro_models.cli import protovae
from pyro_models.errors import InputError
from pyro_models.runtime import devices, distributed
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
def _two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(devices, "_kernel_failure", lambda _: None)


@pytest.mark.usefixtures("_two_gpus")
@pytest.mark.parametrize(("rank", "current", "expected"), [(0, 0, 0), (1, 0, 1), (3, 0, 1), (2, 1, 1)])
def test_a_group_of_the_users_own_is_spread_over_the_gpus(monkeypatch, rank, current, expected):
    for name, value in {"is_initialized": True, "get_rank": rank, "get_world_size": 4}.items():
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current)
    assert resolve_device("auto") == torch.device("cuda", expected)
    assert resolve_device("cuda:0") == torch.device("cuda:0")


def test_a_card_without_kernels_is_passed_over_or_refused(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging...")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)
    with pytest.warns(UserWarning, match=r"no kernel image is available\), so the CPU is used"):
        assert resolve_device("auto") == torch.device("cpu")
    with pytest.raises(InputError, match="install one for that card"):
        resolve_device("cuda")


@pytest.mark.usefixtures("_as_rank_3")
@pytest.mark.parametrize("fails", [False, True])
def test_a_rank_that_fails_on_a_gpu_does_not_wait_for_the_others(monkeypatch, fails):
    library = MagicMock(**{"is_initialized.return_value": False})
    for name, value in {"distributed": library, "_store": MagicMock(), "_ended_group": []}.items():
        monkeypatch.setattr(distributed, name, value)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    with pytest.raises(KeyError) if fails else nullcontext(), distributed.joined(torch.device("cuda:1")):
        library.reset_mock()
        if fails:
            raise KeyError
    calls = [name for name, *_ in library.mock_calls]
    assert calls == ["group.WORLD.abort"] * fails + ["destroy_process_group"]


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
@pytest.mark.usefixtures("_two_gpus")
def test_each_process_takes_the_gpu_of_its_local_rank(monkeypatch):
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
