import pytest
import torch


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def pixels():
    """pixels(images) is the whole set as (N, H, W, C) in [0, 255]."""
    return lambda images: 255 * torch.cat(list(images.batches(torch.device("cpu")))).movedim(1, -1).numpy()
