"""Work that began while `Prototypical`'s departures were on by default keeps them."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import torch

from pyro_models.errors import InputError
from pyro_models.protovae import Aids, Checkpoints, PlainVAE, Prototypical, ProtoVAE, presets, settings
from pyro_models.protovae.objectives.prototypical import DEPARTURES
from tests.fixtures.outputs import resumed_protovae

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"
ALL_ON = dict.fromkeys(DEPARTURES, True)


@pytest.fixture
def as_released(monkeypatch):
    """as_released(action) runs it with descriptions written as the first release wrote them."""

    def run(action):
        with monkeypatch.context() as patch:
            patch.setattr(settings, "_DEFAULTS_VERSION", {})
            return action()

    return run


def test_the_default_and_the_presets_are_as_printed():
    paper = (presets.DSPRITES, presets.SHAPES3D, presets.MPI3D, presets.CELEBA, presets.TWO_FACTORS)
    for objective in (Prototypical(), *(preset.objective for preset in paper)):
        assert objective == objective.literal()
    assert presets.cpu().objective == presets.cpu().objective.literal()


def test_a_format_1_checkpoint_resumes_twice_with_the_program_that_began_it(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "checkpoint-protovae", tmp_path / "checkpoint")
    images = np.load(FORMAT_1 / "inputs.npz")["images"]
    for steps in (4, 6):
        with pytest.warns(UserWarning, match=f"began with {', '.join(DEPARTURES)} on"):
            model = resumed_protovae(images, folder, steps)
    assert model.objective is None
    assert model.networks_.model.penalty.objective == Prototypical(**ALL_ON)
    model.save(tmp_path / "model")
    assert ProtoVAE.load(tmp_path / "model", "cpu").objective == Prototypical(**ALL_ON)


def test_a_switch_that_was_turned_off_stays_off_and_the_run_equals_an_unbroken_one(
    tiny, images, tmp_path, as_released
):
    former = Prototypical(kappa=2, **ALL_ON | {"log_ratio": False})
    as_released(lambda: tiny(objective=former).fit(images, checkpoints=Checkpoints(tmp_path)))
    resume, same_program = Checkpoints(tmp_path, resume=True), Prototypical(kappa=2, log_ratio=False)
    with pytest.warns(UserWarning, match="began with permute_all"):
        resumed = tiny(objective=same_program, max_steps=6).fit(images, checkpoints=resume)
    unbroken = tiny(objective=former, max_steps=6).fit(images)
    torch.testing.assert_close(
        *(model.networks_.state_dict() for model in (resumed, unbroken)), rtol=0, atol=0
    )
    with pytest.raises(InputError, match="kappa was 2, and is now 3"):
        tiny(objective=replace(former, kappa=3), max_steps=6).fit(images, checkpoints=resume)
    afresh = tiny(objective=same_program).fit(images, checkpoints=Checkpoints(tmp_path))
    assert afresh.networks_.model.penalty.objective == same_program


def test_a_run_of_the_cpu_preset_keeps_its_former_length_unless_given_another(
    images, tmp_path, as_released, monkeypatch
):
    def steps(**length):
        model = presets.cpu(PlainVAE(), latent_dim=2, aids=Aids(), device="cpu", **length)
        return model.fit(images, checkpoints=Checkpoints(tmp_path, any(tmp_path.iterdir()))).history_["step"][
            -1
        ]

    monkeypatch.setattr(settings.LongerSteps, "former", 3)
    as_released(lambda: steps(max_steps=2))
    assert (steps(), steps(max_steps=5)) == (3, 5)


def test_a_new_checkpoint_refuses_a_changed_switch(tiny, images, tmp_path):
    tiny(objective=Prototypical(detach_kl=True)).fit(images, checkpoints=Checkpoints(tmp_path))
    with pytest.raises(InputError, match="detach_kl was True, and is now False"):
        tiny().fit(images, checkpoints=Checkpoints(tmp_path, resume=True))


@dataclass(frozen=True)
class Own(Prototypical):
    pass


def test_a_subclass_loads_with_the_defaults_that_it_was_saved_under(tiny, images, tmp_path, as_released):
    model = tiny(objective=Own(**ALL_ON))
    as_released(lambda: model.fit(images).save(tmp_path / "former"))
    assert ProtoVAE.load(tmp_path / "former", "cpu", objective=Own()).objective == Own(**ALL_ON)
    model.fit(images).save(tmp_path / "new")
    with pytest.raises(InputError, match="log_ratio was True"):
        ProtoVAE.load(tmp_path / "new", "cpu", objective=Own())
