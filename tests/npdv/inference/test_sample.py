"""A large fit, which warms up on a sample and then fits each row's latent on its own."""

import copy

import numpy as np
import pytest
import torch
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

from pyro_models import NPDV
from pyro_models.errors import InputError
from pyro_models.guides import EncoderGuide
from pyro_models.kernels import NNGPReLUKernel
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv import Schedule
from pyro_models.npdv.inference import checkpoints
from pyro_models.npdv.inference.plan import TrainingPlan
from pyro_models.npdv.inference.row_passes import improve_rows
from pyro_models.npdv.inputs import large
from pyro_models.runtime.shards import Shard
from pyro_models.runtime.training.terms import site_terms, trace_pair

ROWS, CLASSES = make_blobs(700, 12, centers=4, random_state=0)
Y, NEW = ROWS[:600], ROWS[600:]


def brief(**options):
    schedule = Schedule(20, 1, round_map_steps=4, sample_size=200)
    return NPDV(likelihood=GaussianLikelihood(16), latent_dim=4, schedule=schedule, device="cpu", **options)


@pytest.fixture(scope="module")
def fitted():
    return brief().fit(Y)


def test_every_row_gets_its_class_and_a_latent_of_its_own(fitted):
    assert fitted.fitted_.sample_size == 200
    assert adjusted_rand_score(CLASSES[:600], fitted.labels_) == 1
    assert len(np.unique(fitted.latent_std_[:, 0])) > 590
    assert len(fitted.history_["elbo"]) == 21
    assert fitted.history_["map"][-1] < 0


def test_the_default_takes_a_sample_only_of_many_rows_and_unless_the_warm_up_is_fixed():
    assert [Schedule().sample_for(rows) for rows in (20_000, 20_001)] == [None, 10_000]
    assert Schedule(warm_up=50).sample_for(10**6) is None
    assert [Schedule(sample_size=500).sample_for(rows) for rows in (500, 501)] == [None, 500]


def test_a_pass_over_the_rows_climbs_the_programs_objective_and_moves_nothing_else(fitted):
    program = copy.deepcopy(fitted.fitted_.program)
    program.model.clustering.used = 0
    with torch.no_grad():
        program.guide.latents.loc.add_(0.3 * torch.randn(600, 4))

    def objective():
        program.eval()
        return np.mean(
            [sum(site_terms(*trace_pair(program.model, program.guide)).values()).item() for _ in range(8)]
        )

    before, tensors = objective(), copy.deepcopy(program.tensors())
    steps = improve_rows(program, program.model, program.data.rows, [0.1, 0.1, 0.05, 0.05, 0.0, 0.0])
    reported = [float(sum(terms.values())) for terms in steps]
    assert reported[0] == pytest.approx(before, rel=0.05)
    assert np.mean(reported[-2:]) == pytest.approx(objective(), rel=0.05)
    assert reported[-1] > before + 0.2 * abs(before)
    moved = {name for name, tensor in program.tensors().items() if not torch.equal(tensor, tensors[name])}
    assert moved == {"guide.loc", "guide.raw_scale"}


def test_new_rows_find_their_class_in_any_batch_and_after_loading(fitted, tmp_path):
    placed = fitted.transform(NEW)
    assert KNeighborsClassifier().fit(fitted.embedding_, CLASSES[:600]).score(placed, CLASSES[600:]) == 1
    assert adjusted_rand_score(CLASSES, np.append(fitted.labels_, fitted.predict(NEW))) == 1
    np.testing.assert_allclose(fitted.transform(NEW[:3]), placed[:3], atol=1e-3)
    np.testing.assert_array_equal(fitted.transform(Y[:5].astype(np.float32)), fitted.embedding_[:5])
    gapped = np.where(np.arange(12) % 4 == 0, np.nan, NEW[:20])
    assert np.array_equal(fitted.predict(gapped), fitted.predict(NEW[:20]))

    fitted.save(tmp_path / "model")
    loaded = NPDV.load(tmp_path / "model", "cpu")
    np.testing.assert_array_equal(loaded.transform(NEW), placed)
    assert loaded.convergence_ == fitted.convergence_
    loaded.extend(NEW).save(tmp_path / "longer")
    assert adjusted_rand_score(CLASSES, NPDV.load(tmp_path / "longer", "cpu").labels_) == 1


@pytest.mark.parametrize("stop", [10, 21, 30])
def test_an_interrupted_fit_resumes_exactly(fitted, stop, tmp_path, monkeypatch):
    advance = TrainingPlan.advance

    def interrupted(plan):
        if plan.done == stop:
            raise KeyboardInterrupt
        return advance(plan)

    with monkeypatch.context() as patch:
        patch.setattr(TrainingPlan, "advance", interrupted)
        patch.setattr(checkpoints, "SECONDS_BETWEEN_CHECKPOINTS", -1)
        with pytest.raises(KeyboardInterrupt):
            brief().fit(Y, checkpoint=tmp_path)
    resumed = brief().fit(Y, checkpoint=tmp_path, resume=True)
    np.testing.assert_array_equal(resumed.embedding_, fitted.embedding_)
    np.testing.assert_array_equal(resumed.cluster_probabilities_, fitted.cluster_probabilities_)


def test_points_in_the_caches_order_still_answer_for_their_own_rows(monkeypatch, tmp_path):
    monkeypatch.setattr(large, "CACHED_POINTS", 10)
    np.save(tmp_path / "rows.npy", np.vstack([Y, Y[:5]]))
    rows, known = (
        np.load(tmp_path / "rows.npy", mmap_mode="r"),
        np.where(np.arange(605) < 40, CLASSES[:605], -1),
    )
    known[600:] = -1
    model = brief().fit(rows, known_labels=known, covariates=np.arange(605) % 600 % 2)
    assert np.mean(np.diff(CLASSES[model.fitted_.first_rows]) != 0) < 0.1
    assert model.cluster_names_[model.labels_].tolist() == [*CLASSES[:600], *CLASSES[:5]]
    np.testing.assert_array_equal(model.transform(Y[:9], covariates=np.arange(9) % 2), model.embedding_[:9])
    np.testing.assert_array_equal(rows[:600], Y)


@pytest.mark.parametrize("period", [2, 3, 4])
def test_spaced_rows_meet_every_phase_of_periodic_data(period):
    numbers = Shard(12_000).spaced(1000, torch.device("cpu"))
    assert (numbers % period).bincount(minlength=period).min() > 950 / period


def test_a_large_fit_makes_every_tensor_on_its_device(fitted, stray_tensors_to_meta):
    model = brief(kernel=NNGPReLUKernel(ard_num_dims=4))
    with stray_tensors_to_meta:
        placed = model.fit(Y).transform(NEW)
    np.testing.assert_array_equal(placed, fitted.transform(NEW))


def test_a_sample_is_refused_with_a_part_that_needs_all_rows():
    with pytest.raises(InputError, match="sample_size needs GaussianGuide"):
        brief(guide=EncoderGuide()).fit(Y)
