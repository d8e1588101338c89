import pytest
import torch

from pyro_models.data.images import Rooms, Sprites, load_dsprites, sprites_orientation_y, sprites_xy

CPU = torch.device("cpu")


def test_sprites_overlap_the_real_dsprites(real_data):
    real = load_dsprites(real_data("dsprites/dsprites_grid46080.npz"))
    drawn = Sprites(orientations=range(0, 40, 4), xs=range(0, 32, 2), ys=range(0, 32, 2))
    assert drawn.grid == real.grid
    indices = torch.arange(0, len(real), 23)
    a, b = real.batch(indices, CPU), drawn.batch(indices, CPU)
    overlap = (a * b).sum((1, 2, 3)) / torch.maximum(a, b).sum((1, 2, 3))
    assert min(of_shape.mean() for of_shape in overlap.chunk(3)) >= 0.95


def test_sprites_follow_the_grid_of_dsprites():
    sprites = Sprites()
    assert len(sprites) == 737_280
    image = sprites.batch(sprites.grid.index(torch.tensor([[0, 5, 0, 31, 0]]).numpy()), CPU)[0, 0]
    assert image.nonzero().float().mean(0).tolist() == [15.5, 47.5]


@pytest.mark.parametrize(
    ("make", "names"), [(sprites_xy, ("x", "y")), (sprites_orientation_y, ("orientation", "y"))]
)
def test_two_factor_subsets_hold_distinct_images(make, names, pixels):
    images = make()
    assert images.grid.names == names
    assert len({image.tobytes() for image in pixels(images)}) == len(images) == len(images.grid)


def test_every_factor_of_rooms_shows():
    rooms = Rooms()
    assert len({image.numpy().tobytes() for image in rooms.batch(torch.arange(480), CPU)}) == 480
    start = torch.tensor([1, 4, 7, 7, 2, 7])
    before, *after = rooms.batch(
        rooms.grid.index(torch.cat([start[None], start + torch.eye(6)[:3]]).long().numpy()), CPU
    )
    floor_wall_object = ([62, 14, 32], [32, 3, 32])
    changed = torch.stack([(image != before).any(0)[floor_wall_object] for image in after])
    assert torch.equal(changed, torch.eye(3, dtype=torch.bool))


@pytest.mark.parametrize("make", [Sprites, Rooms])
def test_generated_sets_say_so_and_draw_on_the_given_device(make, stray_tensors_to_meta):
    indices = torch.arange(0, 480_000, 50_001)
    with stray_tensors_to_meta:
        found = make().batch(indices, CPU)
    assert torch.equal(found, make().batch(indices, CPU))
    assert make().generated
    assert make().description.startswith("generated")
