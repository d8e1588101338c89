import pytest
import torch

from pyro_models.neighbours import near_pairs, search
from pyro_models.neighbours.inverted_file import InvertedFile
from pyro_models.runtime.shards import Shard


def as_set(pairs):
    return sorted(map(sorted, pairs.T.tolist()))


@pytest.mark.parametrize("dims", [1, 2, 3])
def test_cells_find_the_pairs_of_a_tree_and_stay_on_the_device(dims, stray_tensors_to_meta, host_reads):
    points = 3 * torch.randn(700, dims, dtype=torch.float64)
    points[:20] = points[20:40]
    with stray_tensors_to_meta, host_reads() as watch:
        found = near_pairs.pairs_by_cells(points, 1.0)
    assert not watch.seen & {"cpu", "numpy", "tolist"}
    assert found.shape[1] > 500
    assert as_set(found) == as_set(near_pairs.pairs_within(points, 1.0))


@pytest.mark.cuda
def test_near_pairs_and_the_inverted_file_on_cuda(cuda):
    points = torch.randn(5000, 3, dtype=torch.float64)
    assert as_set(near_pairs.pairs_within(points.to(cuda), 0.2)) == as_set(
        near_pairs.pairs_within(points, 0.2)
    )
    on_gpu = points.float().to(cuda)
    lists = search.Shortlists.empty(on_gpu, 10)
    InvertedFile([on_gpu], Shard(len(points))).search([on_gpu], lists)
    found = lists.numbers
    assert found.is_cuda
    assert (found.cpu() == search.nearest(points, points, 10)[1]).float().mean() > 0.95
