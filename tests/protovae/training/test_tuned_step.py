"""The tuned step against the plain one, and the benchmark that times them."""

import pytest
import torch

from benchmarks.speed import protovae_step
from benchmarks.speed.protovae_plain import PlainStep
from pyro_models import protovae
from pyro_models.data.images.arrays import ArrayImages
from pyro_models.protovae.autoencoder import Autoencoder, Parts
from pyro_models.protovae.model import mean_images, pixel_means
from pyro_models.protovae.networks import fast_convolutions, pairing
from pyro_models.protovae.networks.encoder_decoder import Decoder
from pyro_models.protovae.networks.pair_network import PairNetwork
from pyro_models.protovae.objectives.base import Sizes
from pyro_models.protovae.objectives.prototypical import DEPARTURES
from pyro_models.protovae.training.minibatches import Minibatches
from pyro_models.protovae.training.plans import VAEPlan

CPU = torch.device("cpu")
WIDE = fast_convolutions.MAX_CHANNELS + 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("channels", [3, 1])
@pytest.mark.parametrize("departs", [False, True])
def test_the_tuned_step_has_the_plain_steps_losses_and_gradients(monkeypatch, channels, dtype, departs):
    objective = protovae.Prototypical(2, 3, 5, **dict.fromkeys(DEPARTURES, departs))
    shape = (channels, 16, 8)
    monkeypatch.setattr(pairing, "CHUNK_PIXELS", 2 * 4 * 16 * 8)  # pieces of 2, 2 and 1
    architecture = protovae.Architecture((4,), (4, WIDE), (6, WIDE), 16, (8,))
    vae = Autoencoder(Sizes(shape, 3, architecture), objective, Parts(), CPU).to(dtype)
    batches = Minibatches(ArrayImages(torch.rand(5, *shape)), shape, 5, 0, CPU)
    images, indices = batches.draw(0)
    monkeypatch.setattr(batches, "draw", lambda _: (images.to(dtype), indices))
    plain = PlainStep(vae, 0)

    torch.manual_seed(1)
    expected = plain.gradients(images.to(dtype))
    torch.manual_seed(1)
    found = VAEPlan(vae, batches, 1, 0).gradients(0)
    torch.testing.assert_close({name: found[name] for name in expected}, expected)
    torch.testing.assert_close(*([weight.grad for weight in side.parameters()] for side in (vae, plain.vae)))


@pytest.mark.parametrize("shape", [(1, 7, 13), (3, 8, 8), (1, 4, 4)])
@pytest.mark.parametrize(("decoding", "pairing_"), [((4,), (4, 4)), ((), ()), ((), (4,)), ((4,), ())])
def test_pairs_are_embedded_alike_where_images_are_cropped_or_padded(shape, decoding, pairing_):
    architecture = protovae.Architecture((4,), decoding, pairing_, 8)
    decoder, pairs = Decoder(shape, 3, architecture), PairNetwork(shape, 3, 2, architecture)
    if decoder.centre is not None:
        decoder.centre.image.uniform_()
    logits, latents = torch.randn(5, *shape), torch.randn(5, 4, 3)
    torch.testing.assert_close(
        pairing.embed_pairs(decoder, pairs, logits, latents),
        pairs(pixel_means(logits)[:, None], mean_images(decoder, latents)),
    )


def test_the_benchmark_prints_a_row_for_each_step(capsys):
    assert protovae_step.main(["--size", "tiny", "--device", "cpu", "--rounds", "1"]) == 0
    lines = [line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    rows = {cells[0].strip(): cells for cells in lines[2:]}
    assert list(rows) == ["plain", "plain, channels last", "tuned"]
    ratio = float(rows["plain"][1]) / float(rows["tuned"][1])
    assert float(rows["tuned"][3]) == pytest.approx(ratio, abs=0.01, rel=0.01)
    assert float(rows["plain"][6]) > 0


@pytest.mark.cuda
@pytest.mark.usefixtures("cuda")
def test_the_benchmark_adds_rows_on_cuda(capsys):
    assert protovae_step.main(["--size", "tiny", "--device", "cuda", "--rounds", "1"]) == 0
    assert "bf16, graph" in capsys.readouterr().out
