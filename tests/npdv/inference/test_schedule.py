import numpy as np
import pytest

from pyro_models import InputError
from pyro_models.npdv import Schedule
from pyro_models.npdv.inference.schedule import DEFAULTS, LARGE_DATA_DEFAULTS, resolve


@pytest.mark.parametrize(
    ("rows", "keeps_neighbours", "expected"),
    [(3000, True, DEFAULTS), (3001, True, LARGE_DATA_DEFAULTS), (10**6, False, DEFAULTS)],
)
def test_only_a_large_neighbour_map_gets_the_short_schedule(rows, keeps_neighbours, expected):
    assert vars(resolve(Schedule(), rows, keeps_neighbours=keeps_neighbours)) == vars(Schedule()) | expected


@pytest.mark.parametrize("rows", [50, 50_000])
def test_given_values_are_taken_as_they_are(rows):
    chosen = resolve(Schedule(7, 0, batch_size=np.int64(100), learning_rate=0.5), rows, keeps_neighbours=True)
    assert (chosen.warm_up, chosen.rounds, chosen.batch_size, chosen.learning_rate) == (7, 0, 100, 0.5)


@pytest.mark.parametrize("bad", [{"warm_up": -1}, {"round_steps": None}, {"batch_size": 0}, {"rounds": 2.0}])
def test_a_bad_setting_is_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        Schedule(**bad)
