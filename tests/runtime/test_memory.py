import numpy as np
import pytest
import torch

from pyro_models.errors import OutOfMemoryError
from pyro_models.runtime.memory import memory_advice


def full_gpu():
    raise torch.OutOfMemoryError("Tried to allocate 2 GiB")


@pytest.mark.parametrize(
    ("allocate", "kind"),
    [(lambda: torch.empty(2**58), "memory"), (lambda: np.empty(2**58), "memory"), (full_gpu, "GPU memory")],
)
def test_a_failed_allocation_names_the_innermost_option(allocate, kind):
    expected = pytest.raises(OutOfMemoryError, match=f"^out of {kind}; lower batch_size$")
    with expected, memory_advice("latent_dim"), memory_advice("batch_size"):
        allocate()


def test_other_errors_pass():
    with pytest.raises(RuntimeError, match="size of tensor"), memory_advice("batch_size"):
        torch.ones(2) + torch.ones(3)
