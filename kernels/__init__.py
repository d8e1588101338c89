"""GPyTorch kernels."""

from pyro_models.kernels.ard import ARD
from pyro_models.kernels.nngp import NNGPReLUKernel

__all__ = ["ARD", "NNGPReLUKernel"]
