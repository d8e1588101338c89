"""Decoding the interventions and embedding their pairs, which is nine tenths of a step's work."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from pyro_models.protovae.model import mean_images, pixel_means
from pyro_models.protovae.networks.encoder_decoder import Decoder
from pyro_models.protovae.networks.fast_convolutions import apply_layers, downsample
from pyro_models.protovae.networks.layers import Trunk
from pyro_models.protovae.networks.pair_network import PairNetwork

CHUNK_PIXELS = 2**17
"""A CPU takes about this many pixels at a time, so that the activations stay in its cache."""


def embed_pairs(
    decoder: nn.Module, pairs: PairNetwork, logits: Tensor, latents: Tensor
) -> tuple[Tensor, Tensor]:
    """`pairs(pixel_means(logits)[:, None], mean_images(decoder, latents))`, with less work.

    Each of B reconstructions has k intervened `latents` (B, k, d). The results are (B, k, m) and (B, k, d).
    """
    trunk = pairs.trunk
    if isinstance(trunk.layers[0], nn.Flatten):
        return _embed_densely(pairs, pixel_means(logits), mean_images(decoder, latents))
    first, leaky, *rest, flatten, dense, last = trunk.layers
    assert isinstance(first, nn.Conv2d)
    # The first layer is linear, so its half for the reconstruction is computed once and not k times.
    for_before, for_after = (
        half.contiguous(memory_format=torch.channels_last) for half in first.weight.chunk(2, dim=1)
    )
    shared = downsample(_padded_channels_last(trunk, pixel_means(logits)), for_before, first.bias)

    size, coarse = _chunk_size(decoder, logits, latents.shape[1]), []
    for before, z in zip(shared.split(size), latents.split(size), strict=True):
        after = downsample(_decoded(decoder, trunk, z.flatten(0, 1)), for_after, None)
        # Added with the channels last, as they lie in memory.
        both = after.movedim(1, -1).unflatten(0, z.shape[:2]) + before.movedim(1, -1)[:, None]
        coarse.append(flatten(apply_layers(rest, apply_layers([leaky], both).flatten(0, 1).movedim(-1, 1))))
    joined = last(dense(torch.cat(coarse))).unflatten(0, latents.shape[:2])
    return pairs.embedding(joined), pairs.change(joined)


def _embed_densely(pairs: PairNetwork, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
    """The same saving for a trunk with no convolutions."""
    _, first, *rest = pairs.trunk.layers
    assert isinstance(first, nn.Linear)
    for_before, for_after = first.weight.chunk(2, dim=1)
    shared = functional.linear(before.flatten(1), for_before, first.bias)
    own = functional.linear(after.flatten(2), for_after)
    features = apply_layers(rest, own + shared[:, None])
    return pairs.embedding(features), pairs.change(features)


def _decoded(decoder: nn.Module, trunk: Trunk, z: Tensor) -> Tensor:
    if type(decoder) is not Decoder or decoder.crops or decoder.centre is not None or any(trunk.padding):
        return _padded_channels_last(trunk, mean_images(decoder, z))
    coarse = decoder.dense(z).contiguous(memory_format=torch.channels_last)
    return pixel_means(apply_layers(decoder.upsample, coarse))


def _padded_channels_last(trunk: Trunk, images: Tensor) -> Tensor:
    return trunk.padded(images).contiguous(memory_format=torch.channels_last)


def _chunk_size(decoder: nn.Module, logits: Tensor, each: int) -> int:
    """How many examples to decode at a time. A user's decoder may couple them, so it gets the whole batch."""
    if type(decoder) is not Decoder or not logits.is_cpu or torch.compiler.is_compiling():
        return len(logits)
    return max(1, CHUNK_PIXELS // (each * math.prod(logits.shape[2:])))
