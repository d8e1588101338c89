import signal
from dataclasses import dataclass

import pyro
import pytest
import torch

from pyro_models import protovae
from pyro_models.data.images.arrays import ArrayImages
from pyro_models.errors import InputError, TrainingError
from pyro_models.protovae import Checkpoints, Monitor
from pyro_models.protovae.training import plans
from pyro_models.protovae.training.minibatches import Minibatches, fingerprint, some_indices
from pyro_models.runtime.storage import load_folder


def at_step(step, action):
    return Monitor(step, lambda _: action() or {})


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def saved(folder):
    config, tensors = load_folder(folder, "ProtoVAE checkpoint")
    return config["run"]["step"], tensors


def assert_identical(a, b):
    torch.testing.assert_close(a.networks_.state_dict(), b.networks_.state_dict(), rtol=0, atol=0)
    assert (a.history_, a.disco_history_) == (b.history_, b.disco_history_)


def test_ctrl_c_saves_and_resuming_equals_an_unbroken_run(tiny, images, objective, tmp_path):
    model, handler = tiny(objective=objective, max_steps=7), signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        model.fit(images, checkpoints=Checkpoints(tmp_path), monitor=at_step(3, ctrl_c))
    assert saved(tmp_path)[0] == 3
    assert signal.getsignal(signal.SIGINT) is handler
    model.fit(images, checkpoints=Checkpoints(tmp_path, resume=True))
    assert_identical(model, tiny(objective=objective, max_steps=7).fit(images))


def test_disco_resumes_too(tiny, images, tmp_path, monkeypatch):
    disco, gradients = protovae.DisCo(steps=5, queries=2), plans.DisCoPlan.gradients
    model = tiny().fit(images)
    with monkeypatch.context() as patch:
        patch.setattr(plans.DisCoPlan, "gradients", lambda *args: ctrl_c() or gradients(*args))
        with pytest.raises(KeyboardInterrupt):
            model.fit_disco(images, disco, checkpoints=Checkpoints(tmp_path))
    model.fit_disco(images, disco, checkpoints=Checkpoints(tmp_path, resume=True))
    assert_identical(model, tiny().fit(images).fit_disco(images, disco))


def test_a_finished_run_can_be_extended(tiny, images, tmp_path):
    tiny().fit(images, checkpoints=Checkpoints(tmp_path))
    longer = tiny(max_steps=6).fit(images, checkpoints=Checkpoints(tmp_path, resume=True))
    assert_identical(longer, tiny(max_steps=6).fit(images))


def test_every_image_of_a_small_set_counts_in_its_fingerprint():
    images = ArrayImages(torch.ones(600, 2, 2))
    before = fingerprint(images)
    images.pixels[min(set(range(600)) - set(some_indices(images, 256).tolist()))] = 0
    assert fingerprint(images) != before


def test_a_checkpoint_is_not_overwritten_or_resumed_by_another_run(tiny, images, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        tiny().fit(images, checkpoints=Checkpoints(tmp_path), monitor=at_step(2, ctrl_c))
    resume = Checkpoints(tmp_path, resume=True)
    for model, data, checkpoints, message in [
        (tiny(), images, Checkpoints(tmp_path), "unfinished run, at step 2 of 4"),
        (tiny(random_state=1), images, resume, "its random_state was 0, and is now 1"),
        (tiny(), images[::-1], resume, "its data was"),
        (tiny(max_steps=1), images, resume, "at step 2, past 1"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(data, checkpoints=checkpoints)
    assert saved(tmp_path)[0] == 2


@dataclass(frozen=True)
class Breaks(protovae.Objective):
    only_the_gradient: bool

    def factors(self, vae):
        zero, late = 0 * vae.z.sum(), vae.progress >= 0.5
        pyro.factor("fragile", zero if not late else zero.sqrt() if self.only_the_gradient else zero.log())


@pytest.mark.parametrize(("only_the_gradient", "named"), [(False, "fragile"), (True, "the weights guide")])
def test_a_non_finite_step_is_named_and_the_last_checkpoint_stays(
    tiny, images, tmp_path, only_the_gradient, named
):
    with pytest.raises(TrainingError, match=f"step 3: not finite: {named}.*checkpoint, of step 2,"):
        tiny(objective=Breaks(only_the_gradient)).fit(images, checkpoints=Checkpoints(tmp_path, seconds=0))
    step, tensors = saved(tmp_path)
    assert step == 2
    assert all(tensor.isfinite().all() for tensor in tensors.values())


def test_an_earlier_runs_checkpoint_is_not_offered_as_this_ones(tiny, images, tmp_path):
    tiny().fit(images, checkpoints=Checkpoints(tmp_path))
    with pytest.raises(TrainingError, match=r"not finite: fragile, loss$"):
        tiny(objective=Breaks(False)).fit(images, checkpoints=Checkpoints(tmp_path))


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("damage", [lambda text: text[:100], lambda text: text.replace('"run"', '"ran"')])
def test_a_damaged_checkpoint_is_refused(tiny, images, tmp_path, damage, resume):
    tiny().fit(images, checkpoints=Checkpoints(tmp_path))
    manifest = tmp_path / "model.json"
    manifest.write_text(damage(manifest.read_text()))
    with pytest.raises(InputError, match=r"damaged.*to start again"):
        tiny().fit(images, checkpoints=Checkpoints(tmp_path, resume))


def test_a_run_of_days_is_announced_at_its_start(tiny, images):
    def stop():
        raise KeyboardInterrupt

    with pytest.warns(UserWarning, match=r"will take about \d+ days"), pytest.raises(KeyboardInterrupt):
        tiny(max_steps=10**9).fit(images, monitor=at_step(2, stop))


def test_a_monitor_is_recorded_and_changes_nothing(tiny, images):
    watched = tiny().fit(images, monitor=Monitor(2, lambda _: {"noise": torch.rand(()).item()}))
    assert watched.monitored_["step"] == [2, 4]
    assert_identical(watched, tiny().fit(images))


def test_each_epoch_is_a_new_shuffle_of_every_image(images):
    batches = Minibatches(ArrayImages(images), (1, 8, 8), 9, 0, torch.device("cpu"))
    drawn, indices = (torch.cat(part) for part in zip(*map(batches.draw, range(8)), strict=True))
    first, second = indices.view(2, 36).tolist()
    assert sorted(first) == sorted(second) == list(range(36))
    assert first != second
    assert torch.equal(255 * drawn[:, 0], torch.tensor(images)[indices].float())
