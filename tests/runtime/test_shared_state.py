"""What a process shares: numba's cache on disk, and Pyro's state between threads."""

import errno
import runpy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

from pyro_models import NPDV
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv import Schedule
from pyro_models.runtime.compiled import compiled
from pyro_models.visualization import NoVisualization


@pytest.fixture
def fresh(tmp_path):
    """fresh() compiles a function as a new process would."""
    (tmp_path / "loops.py").write_text("def twice(x):\n    assert x > 0\n    return 2 * x\n")
    return lambda: compiled(runpy.run_path(str(tmp_path / "loops.py"), run_name="__main__")["twice"])


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_passed_over(fresh, tmp_path, suffix):
    assert fresh()(2) == 4
    (cached,) = tmp_path.rglob(f"*.{suffix}")
    cached.write_bytes(cached.read_bytes()[:20])
    with pytest.warns(UserWarning, match="full or damaged"):
        assert fresh()(3) == 6


def test_a_full_disk_is_passed_over_but_the_codes_own_error_is_not(fresh, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "save", full)
        with pytest.warns(UserWarning, match="full or damaged"):
            assert fresh()(3) == 6
    with pytest.raises(AssertionError):
        fresh()(-1)


def test_threads_get_what_each_would_get_alone():
    rows = np.random.default_rng(0).normal(size=(100, 4)) + 5 * np.eye(4)[np.arange(100) % 3]

    def work(seed):
        model = NPDV(
            max_clusters=8,
            likelihood=GaussianLikelihood(12),
            visualization=NoVisualization(),
            schedule=Schedule(warm_up=10, rounds=1),
            random_state=seed,
        ).fit(rows)
        new = rows[:5] + 0.1
        return model.embedding_, *model.place(new), model.sample(5)[0], model.impute(new * [np.nan, 1, 1, 1])

    with ThreadPoolExecutor(3) as threads:
        together = list(threads.map(work, range(3)))
    np.testing.assert_equal(together, [work(seed) for seed in range(3)])
