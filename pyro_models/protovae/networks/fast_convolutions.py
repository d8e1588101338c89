"""The networks' strided convolutions, rearranged for CPUs. The results are the same, up to rounding.

PyTorch's transposed convolution is slow on a CPU when it has few output channels. It is the decoder's
last layer, and also the gradient that a strided convolution passes to its input.
"""

from collections.abc import Iterable
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

MAX_CHANNELS = 32
"""With more channels than this in the finer image, PyTorch's own kernels are as quick."""


def apply_layers(layers: Iterable[nn.Module], images: Tensor) -> Tensor:
    """Apply layers whose convolutions all have kernel 4, stride 2 and padding 1."""
    for layer in layers:
        if isinstance(layer, nn.Conv2d):
            images = downsample(images, layer.weight, layer.bias)
        elif isinstance(layer, nn.ConvTranspose2d) and _on_eager_cpu(images):
            images = _StridedConvolution.apply(images, layer.weight, layer.bias, True)  # type: ignore[no-untyped-call]
        elif isinstance(layer, nn.LeakyReLU) and _on_eager_cpu(images):
            images = _InPlaceLeakyReLU.apply(images, layer.negative_slope)  # type: ignore[no-untyped-call]
        else:
            images = layer(images)
    return images


def downsample(images: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`conv2d` with stride 2 and padding 1, on images with even sides."""
    if not _on_eager_cpu(images):
        return _strided_conv2d(images, weight, bias)
    halved: Tensor = _StridedConvolution.apply(images, weight, bias, False)  # type: ignore[no-untyped-call]
    return halved


def upsample(images: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`conv_transpose2d` with stride 2 and padding 1, as a 2 x 2 convolution and a pixel shuffle.

    Output pixel (2i + a, 2j + b) meets only four of the kernel's taps, which depend on (a, b).
    """
    (count, _, height, width), (inputs, outputs, _, _) = images.shape, weight.shape
    if outputs > MAX_CHANNELS:
        return functional.conv_transpose2d(images, weight, bias, stride=2, padding=1)
    taps = weight.flip(2, 3).reshape(inputs, outputs, 2, 2, 2, 2).permute(3, 5, 1, 2, 4, 0)
    taps = taps.reshape(4 * outputs, 2, 2, inputs).permute(0, 3, 1, 2)
    phases = functional.conv2d(images, taps, None if bias is None else bias.repeat(4), padding=1)
    # That pixel is phases[n, (a, b, c), i + a, j + b]; the view's axes are n, i, a, j, b, c.
    image, channel, row, column = phases.stride()
    strides = (image, row, row + 2 * outputs * channel, column, column + outputs * channel, channel)
    shuffled = phases.as_strided((count, height, 2, width, 2, outputs), strides)
    doubled = torch.empty(
        (count, outputs, 2 * height, 2 * width),
        dtype=phases.dtype,
        device=phases.device,
        memory_format=torch.channels_last,
    )
    target = doubled.permute(0, 2, 3, 1).view(shuffled.shape)
    if outputs > 4:
        target.copy_(shuffled)
    else:  # A copy's inner loop would run over the few channels; here it runs along a row.
        for a, b, c in product(range(2), range(2), range(outputs)):
            target[:, :, a, :, b, c] = shuffled[:, :, a, :, b, c]
    return doubled


def _on_eager_cpu(tensor: Tensor) -> bool:
    return tensor.is_cpu and not (torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu"))


class _InPlaceLeakyReLU(torch.autograd.Function):
    """In place in both directions, which is safe between two layers: nothing else holds either tensor."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, slope: float) -> Tensor:
        ctx.mark_dirty(values)
        ctx.save_for_backward(functional.leaky_relu_(values, slope))
        ctx.slope = slope
        return values

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        backward = torch.ops.aten.leaky_relu_backward
        if torch.is_grad_enabled():  # for a second derivative
            return backward(gradient, *ctx.saved_tensors, ctx.slope, True), None
        return backward.grad_input(gradient, *ctx.saved_tensors, ctx.slope, True, grad_input=gradient), None


class _StridedConvolution(torch.autograd.Function):
    """A strided convolution or its transpose. Each one's input gradient is computed by the other."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool) -> Tensor:
        ctx.save_for_backward(images, weight)
        ctx.transposed = transposed
        return upsample(images, weight, bias) if transposed else _strided_conv2d(images, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        images, weight = ctx.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        images_grad = weight_grad = bias_grad = None
        if ctx.needs_input_grad[0]:
            images_grad = (
                _strided_conv2d(gradient, weight, None)
                if ctx.transposed
                else upsample(gradient, weight, None)
            )
        if ctx.needs_input_grad[1]:
            fine, coarse = (gradient, images) if ctx.transposed else (images, gradient)
            geometry = (None, [2, 2], [1, 1], [1, 1], False, [0, 0], 1)
            only_weight = [False, True, False]
            weight_grad = torch.ops.aten.convolution_backward(coarse, fine, weight, *geometry, only_weight)[1]
        if ctx.needs_input_grad[2]:
            # Summing whole rows first keeps the inner loop long.
            bias_grad = gradient.movedim(1, -1).sum((0, 1)).sum(0)
        return images_grad, weight_grad, bias_grad, None


def _strided_conv2d(images: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return functional.conv2d(images, weight, bias, stride=2, padding=1)
