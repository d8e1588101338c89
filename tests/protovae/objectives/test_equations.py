"""Each term of the program that is trained, against a loop over its equation, one example at a time."""

import itertools
import math

import pytest
import torch
from scipy.stats import norm

from pyro_models import protovae
from pyro_models.protovae.objectives import disco, prototypical
from pyro_models.protovae.objectives.interventions import intervene, permute_latents
from pyro_models.protovae.training.plans import loss_terms

pytestmark = pytest.mark.usefixtures("_no_gradients")


@pytest.fixture
def _no_gradients():
    with torch.no_grad():
        yield


def mean(values):
    values = list(values)
    return sum(values) / len(values)


def latent_kls(vae, batch):
    locs, scales = vae.guide.local.encoder(batch.images)
    return [
        mean(
            (m**2 + s**2 - 1) / 2 - math.log(s)
            for m, s in zip(locs[:, j].tolist(), scales[:, j].tolist(), strict=True)
        )
        for j in range(3)
    ]


def decoded(vae, z):
    return vae.model.decoder(z[None]).sigmoid()


def intervened_probability(discriminator, z):
    return discriminator.layers(z).softmax(-1)[1].item()


def test_eq_1(networks, batch):
    vae = networks(protovae.PlainVAE())
    terms, z = loss_terms(vae.model, vae.guide, batch)
    cross_entropy = 0
    for image, latent in zip(batch.images, z, strict=True):
        for x, p in zip(image.flatten().tolist(), decoded(vae, latent).flatten().tolist(), strict=True):
            cross_entropy -= x * math.log(p) + (1 - x) * math.log(1 - p)
    assert terms == pytest.approx({"reconstruction": cross_entropy / 5, "kl": sum(latent_kls(vae, batch))})


@pytest.mark.parametrize("literal", [False, True])
def test_eqs_2_to_11(networks, batch, monkeypatch, literal):
    objective = protovae.Prototypical(
        alpha=2, lambda_=3, kappa=5, log_ratio=True, permute_all=True, detach_kl=True, squared_distance=True
    )
    vae, episodes = networks(objective.literal() if literal else objective), []
    monkeypatch.setattr(prototypical, "intervene", lambda z: episodes.append(intervene(z)) or episodes[0])
    terms, z = loss_terms(vae.model, vae.guide, batch)
    (support, query, labels), penalty, kl = episodes[0], vae.model.penalty, latent_kls(vae, batch)

    def heads(i, changed):
        pair = torch.cat([decoded(vae, z[i]), decoded(vae, changed)], dim=1)
        features = penalty.pairs.trunk(pair)[0]
        return penalty.pairs.embedding(features), penalty.pairs.change(features)

    def surprise(i, centres):
        embedded = heads(i, query[i])[0]
        closeness = [math.exp(-(math.dist(embedded, centre) ** (1 if literal else 2))) for centre in centres]
        return -math.log(closeness[labels[i]] / sum(closeness)) * kl[labels[i]]

    embedded = [[heads(i, support[k, i])[0] for i in range(5)] for k in range(3)]
    uniqueness = mean(surprise(i, [mean(examples) for examples in embedded]) for i in range(5))
    consistency = mean(surprise(i, [examples[i] for examples in embedded]) for i in range(5))
    isometry = mean(
        math.dist(heads(i, support[k, i])[1], abs(z[i] - support[k, i])) ** 2
        for k in range(3)
        for i in range(5)
    )
    d = [intervened_probability(penalty.discriminator, latent) for latent in z]
    adversarial = mean(math.log(1 - p if literal else (1 - p) / p) for p in d)

    assert abs(uniqueness / consistency - 1) > 1e-3
    assert list(terms)[2:] == ["uniqueness", "consistency", "isometry", "adversarial"]
    assert list(terms.values())[2:] == pytest.approx(
        [3 * uniqueness, 3 * consistency, 5 * isometry, 2 * adversarial]
    )


def test_eq_9(networks):
    discriminator = networks(protovae.Prototypical()).model.penalty.discriminator
    z, changed = torch.randn(2, 6, 3, dtype=torch.float64)
    discriminator.other_class = lambda _: changed
    expected = -mean(math.log(intervened_probability(discriminator, row)) for row in changed)
    expected -= mean(math.log(1 - intervened_probability(discriminator, row)) for row in z)
    assert discriminator.loss(z) == pytest.approx(expected)


@pytest.mark.parametrize("size", [3, 7])
def test_algorithm_1(size):
    z = torch.arange(size * 4.0).reshape(size, 4)  # a value tells its example and its latent
    donors = set()
    for _ in range(20):
        support, query, labels = intervene(z)
        for i, k in itertools.product(range(size), range(4)):
            assert (support[k, i] != z[i]).nonzero().tolist() == [[k]]
            assert sorted(support[k, :, k]) == list(z[:, k])
        for i, k in enumerate(labels.tolist()):
            assert (query[i] != z[i]).nonzero().tolist() == [[k]]
            assert query[i, k] in z[:, k]
            assert query[i, k] != support[k, i, k]
            donors.add((int(query[i, k]) // 4 - i) % size)
    assert donors == set(range(1, size))


def test_permuting_keeps_the_marginals_and_breaks_the_dependence():
    z = torch.randn(2000, 1).expand(-1, 2)
    permuted = permute_latents(z)
    assert torch.equal(permuted.sort(0).values, z.sort(0).values)
    assert abs(permuted.T.corrcoef()[0, 1]) < 0.1


def test_beta_vae_and_annealed_vae(networks, batch):
    for objective, added in [
        (protovae.BetaVAE(beta=7), lambda kl: 7 * kl),
        (protovae.AnnealedVAE(capacity=10), lambda kl: 1000 * abs(kl - 6)),  # at a fifth of the run
    ]:
        vae = networks(objective)
        terms, _ = loss_terms(vae.model, vae.guide, batch)
        del terms["reconstruction"]
        assert sum(terms.values()) == pytest.approx(added(sum(latent_kls(vae, batch))))


def test_beta_tcvae(networks, batch):
    vae = networks(protovae.BetaTCVAE(beta=7))
    terms, z = loss_terms(vae.model, vae.guide, batch)
    posteriors = [
        norm(*parameters) for parameters in zip(*vae.guide.local.encoder(batch.images), strict=True)
    ]
    expected = mean(
        math.log(mean(q.pdf(row).prod() for q in posteriors) / mean(q.pdf(row) for q in posteriors).prod())
        for row in z
    )
    assert terms["total_correlation"] == pytest.approx(6 * expected)


def test_factor_vae(networks, batch):
    vae = networks(protovae.FactorVAE(gamma=7))
    terms, z = loss_terms(vae.model, vae.guide, batch)
    d = [intervened_probability(vae.model.penalty.discriminator, row) for row in z]
    assert terms["total_correlation"] == pytest.approx(7 * mean(math.log((1 - p) / p) for p in d))


def test_group_terms(networks, batch):
    vae = networks(protovae.GroupifiedFactorVAE(weight=2, active_kl=1.0))
    vae.guide.local.encoder.head.bias[:3] += torch.tensor([3, 0, -3])  # so that latents 0 and 2 are active
    terms, _ = loss_terms(vae.model, vae.guide, batch)
    codes, unit = vae.latents(batch.images), torch.eye(3)

    def act(z, shift):
        return vae.latents(decoded(vae, z + shift))[0]

    def error(a, b):  # the squared chord between two points on a circle of radius 30
        return sum((60 * math.sin(math.pi * (x - y) / 10)) ** 2 for x, y in zip(a, b, strict=True))

    cases = list(itertools.product(codes, [unit[0], unit[2], -unit[0], -unit[2]]))
    expected = {
        "commutation": mean(
            error(act(act(z, unit[0]), unit[2]), act(act(z, unit[2]), unit[0])) for z in codes
        ),
        "inversion": mean(error(act(act(z, shift), -shift), z) for z, shift in cases),
        "reencoding": mean(error(act(z, shift), z + shift) for z, shift in cases),
    }
    assert {name: terms[name] / 2 for name in expected} == pytest.approx(expected)
    early, _ = loss_terms(
        vae.model, vae.guide, protovae.Batch(batch.images, batch.indices, 40, progress=0.05)
    )
    assert [early[name] for name in expected] == [0, 0, 0]


def test_disco_terms():
    queries, positives, negatives = torch.nn.functional.normalize(torch.rand(3, 4, 3).double(), dim=-1)
    negatives[0] = queries[0]
    total = 0
    for query in queries:
        for keys, positive in ((positives, True), (negatives, False)):
            for cosine in (keys @ query).tolist():
                label, p = 1 if positive else cosine if cosine > 0.95 else 0, 1 / (1 + math.exp(-cosine))
                total -= label * math.log(p) + (1 - label) * math.log(1 - p)
    assert disco.contrast(queries, positives, negatives) == pytest.approx(total / 4)
    weights = [math.exp(value) for value in mean(queries)]
    assert disco.domination(queries) == pytest.approx(
        -sum(w / sum(weights) * math.log(w / sum(weights)) for w in weights)
    )
