"""The options for a GPU: what can be checked on a CPU, and then on CUDA."""

from functools import partial

import numpy as np
import pyro
import pytest
import torch

from pyro_models import priors, protovae
from pyro_models.cli import protovae as command
from pyro_models.cli.protovae import choices, commands
from pyro_models.data.images.arrays import ArrayImages
from pyro_models.errors import InputError, OutOfMemoryError, TrainingError
from pyro_models.protovae import Acceleration, Checkpoints, Monitor
from pyro_models.protovae.training import minibatches
from pyro_models.protovae.training.acceleration import Runner
from pyro_models.protovae.training.minibatches import Minibatches
from pyro_models.protovae.training.plans import VAEPlan
from pyro_models.protovae.training.trainer import Trainer

CPU = torch.device("cpu")


@pytest.fixture
def watch_a_step(host_reads):
    def watch(model, images, **options):
        vae = model.fit(images).networks_
        batches = Minibatches(ArrayImages(images), vae.sizes.image, 8, 0, CPU)
        plan = VAEPlan(vae, batches, 4, 1e-3, Runner(options=Acceleration(**options)))
        trainer = Trainer(vae, 0)
        with pyro.validation_enabled(False):
            trainer.step(plan, 0)
            with host_reads() as operators:
                trainer.step(plan, 1)
        return operators.seen, operators.types

    return watch


@pytest.mark.parametrize("bf16", [False, True])
def test_a_step_reads_nothing_back(tiny, images, objective, bf16, watch_a_step):
    reads, _ = watch_a_step(tiny(objective=objective, max_steps=1), images, bf16=bf16)
    # Groupified FactorVAE's work depends on how many latents are active.
    assert reads == ({"mask"} if isinstance(objective, protovae.GroupifiedFactorVAE) else set())


@pytest.mark.parametrize(
    "name", ["StandardNormal", "DirichletProcess", "InferredDirichletProcess", "PitmanYor"]
)
def test_no_prior_copies_from_the_host(tiny, images, name, watch_a_step):
    assert not watch_a_step(tiny(prior=getattr(priors, name)(), max_steps=1), images)[0]


@pytest.mark.parametrize(
    ("setter", "value", "usual"),
    [(torch.set_default_dtype, torch.float64, torch.float32), (torch.set_default_device, "meta", None)],
)
def test_torchs_defaults_change_nothing_and_are_kept(tiny, images, tmp_path, setter, value, usual):
    def results():
        tiny(aids=protovae.Aids(anchor=1.0)).fit(images).save(tmp_path)
        model = protovae.ProtoVAE.load(tmp_path)
        return model.inverse_transform(model.transform(images))

    expected = results()
    setter(value)
    try:
        np.testing.assert_array_equal(results(), expected)
        assert str(value) in (str(torch.zeros(1).dtype), str(torch.zeros(1).device))
    finally:
        setter(usual)


def test_a_read_would_be_noticed(tiny, images, watch_a_step):
    class Reading(protovae.Objective):
        def factors(self, vae):
            bool(vae.kl() > 1)

    assert watch_a_step(tiny(objective=Reading()), images)[0] == {"__bool__", "_local_scalar_dense"}


def test_bf16_reaches_every_network_and_stays_near_float32(tiny, images, watch_a_step):
    assert watch_a_step(tiny(), images, bf16=True)[1] == {torch.bfloat16}
    rounded, exact = (tiny(acceleration=Acceleration(bf16=on)).fit(images) for on in (True, False))
    assert rounded.history_ != exact.history_
    assert rounded.history_["loss"] == pytest.approx(exact.history_["loss"], rel=0.02)
    assert {weight.dtype for weight in rounded.networks_.parameters()} == {torch.float32}


def test_each_network_is_compiled_whole_and_once(tiny, images, monkeypatch):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend, fullgraph=True))
    compiled = tiny(acceleration=Acceleration(compile=True)).fit(images)
    assert len(graphs) == 5  # encoder, decoder, pairs, and the discriminator frozen and not
    assert compiled.history_["loss"] == pytest.approx(tiny().fit(images).history_["loss"], rel=1e-4)


def test_reading_less_often_changes_nothing(tiny, images, tmp_path):
    model = tiny(max_steps=7, acceleration=Acceleration(read_every=3))
    model.fit(images, checkpoints=Checkpoints(tmp_path), monitor=Monitor(2, lambda _: {}))
    assert model.history_ == tiny(max_steps=7).fit(images).history_
    assert model.monitored_["step"] == [2, 4, 6]
    with pytest.raises(TrainingError, match="step 2: not finite"):
        tiny(learning_rate=1e30, acceleration=Acceleration(read_every=4)).fit(images)


@pytest.mark.parametrize(("shape", "room"), [((1, 8, 8), 36 * 64), ((1, 4, 4), 36 * 16 * 4)])
def test_resident_images_are_the_same_and_are_read_once(images, monkeypatch, shape, room):
    """Resized images are no longer whole bytes, and take four times the room."""
    monkeypatch.setattr(minibatches, "RESIDENT_PIXELS", 0)
    monkeypatch.setattr(minibatches, "MAX_CPU_BYTES", room - 1)
    with pytest.warns(UserWarning, match="do not fit on cpu"):
        streamed = Minibatches(ArrayImages(images), shape, 9, 0, CPU, resident=True)
    monkeypatch.setattr(minibatches, "MAX_CPU_BYTES", room)
    resident = Minibatches(ArrayImages(images), shape, 9, 0, CPU, resident=True)
    resident.images.batch = None
    torch.testing.assert_close(resident.draw(5), streamed.draw(5), rtol=0, atol=0)


def test_a_graph_is_refused_where_it_cannot_work(tiny, images):
    for objective, message in [(protovae.AnnealedVAE(), "a schedule"), (None, "needs a CUDA device")]:
        with pytest.raises(InputError, match=message):
            tiny(objective=objective, acceleration=Acceleration(graph=True)).fit(images)


def test_the_command_passes_the_options_on(monkeypatch):
    chosen = []
    monkeypatch.setattr(commands, "fit", lambda args: chosen.append(choices.choose_stages(args)[0]))
    for options in ("", "--resident --fused --bf16 --compile --graph --read-every 50"):
        command.main(["fit", "--dataset", "sprites", *options.split()])
    assert [model.acceleration for model in chosen] == [Acceleration(), Acceleration(*[True] * 5, 50)]


def test_running_out_of_memory_names_the_batch_size(tiny, images):
    class Greedy(protovae.Objective):
        def factors(self, vae):
            torch.empty(2**58)

    with pytest.raises(OutOfMemoryError, match=r"lower batch_size \(--batch-size\)"):
        tiny(objective=Greedy()).fit(images)


@pytest.mark.cuda
@pytest.mark.parametrize("names", ["resident", "fused", "bf16", "graph", "compile", "fused bf16 graph"])
def test_an_option_on_cuda_follows_the_default_run(tiny, images, cuda, monkeypatch, names):
    monkeypatch.setattr(minibatches, "RESIDENT_PIXELS", 0)
    options = Acceleration(**dict.fromkeys(names.split(), True), read_every=3)
    found, expected = (
        tiny(device=cuda, max_steps=8, acceleration=chosen).fit(images).history_ for chosen in (options, None)
    )
    for name in ("loss", "isometry", "discriminator"):
        np.testing.assert_allclose(found[name], expected[name], rtol=0.05 if options.bf16 else 0.01)


@pytest.mark.cuda
@pytest.mark.parametrize("options", [Acceleration(), Acceleration(fused=True, graph=True)])
def test_a_run_on_cuda_resumes(tiny, images, cuda, tmp_path, options):
    tiny(device=cuda, acceleration=options).fit(images, checkpoints=Checkpoints(tmp_path))
    model = tiny(device=cuda, acceleration=options, max_steps=8)
    resumed = model.fit(images, checkpoints=Checkpoints(tmp_path, resume=True)).history_["loss"]
    np.testing.assert_allclose(resumed, model.fit(images).history_["loss"], rtol=1e-3)


@pytest.mark.cuda
def test_a_step_never_waits_for_cuda(tiny, images, cuda):
    vae = tiny(device=cuda).fit(images).networks_
    batches = Minibatches(ArrayImages(images), vae.sizes.image, 8, 0, vae.device)
    plan = VAEPlan(vae, batches, 4, 1e-3, Runner(options=Acceleration(fused=True)))
    with pyro.validation_enabled(False):
        Trainer(vae, 0).step(plan, 0)
        torch.cuda.set_sync_debug_mode("error")
        try:
            Trainer(vae, 0).step(plan, 1)
        finally:
            torch.cuda.set_sync_debug_mode("default")
