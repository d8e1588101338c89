"""A kernel whose number of inputs is not known yet."""

from typing import Any

from gpytorch.kernels import Kernel


class ARD:
    """A kernel that gets one length scale for each of a fit's latents: `ARD(MaternKernel, nu=1.5)`.

    Args:
        kind: A GPyTorch kernel class that takes `ard_num_dims`.
        **options: Its other arguments.
    """

    def __init__(self, kind: type[Kernel], **options: Any) -> None:
        self.kind, self.options = kind, options

    def __call__(self, dims: int) -> Kernel:
        return self.kind(ard_num_dims=dims, **self.options)

    def __repr__(self) -> str:
        return f"ARD({', '.join([self.kind.__name__, *(f'{k}={v!r}' for k, v in self.options.items())])})"
