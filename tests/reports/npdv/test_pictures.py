import numpy as np
from matplotlib.offsetbox import AnnotationBbox
from scipy.spatial.distance import cdist

from pyro_models.npdv.inference.schedule import Schedule
from pyro_models.reports.npdv.maps import map_figure
from pyro_models.reports.npdv.page import write_report
from pyro_models.reports.npdv.pictures import PicturedDataset, spread_out

POINTS = np.random.default_rng(0).random((60, 2))
PICTURES = np.random.default_rng(1).choice(np.uint8([0, 255]), (60, 4, 6, 3))


def test_pictures_cover_the_map_and_not_each_other():
    chosen = spread_out(POINTS * [100, 1], across=4)
    distances = cdist(POINTS / np.ptp(POINTS, axis=0), POINTS[chosen] / np.ptp(POINTS, axis=0), "chebyshev")
    assert distances.min(1).max() < 1 / 4 <= np.sort(distances[chosen])[:, 1].min()


def test_each_picture_is_drawn_at_its_own_point():
    (ax,) = map_figure(POINTS, np.zeros(60, int), ["all"], "title", PICTURES).axes
    boxes = [artist for artist in ax.artists if isinstance(artist, AnnotationBbox)]
    assert len(boxes) > 30
    for box in boxes:
        np.testing.assert_array_equal(box.offsetbox.get_data(), PICTURES[cdist([box.xy], POINTS).argmin()])


def test_the_page_shows_a_rows_picture_in_colour(visit, quick_fit, tmp_path):
    data = PicturedDataset("codes", POINTS, ids=[f"row{k}." for k in range(60)], pictures=PICTURES)
    model = quick_fit(POINTS, schedule=Schedule(warm_up=3, rounds=0))
    write_report(tmp_path / "report.html", data, model)
    with visit(tmp_path / "report.html", webgl=False) as opened:
        opened.search("row7.")
        opened.settle()
        painted = """() => {
            const {width, height} = thumbnails;
            const {data} = thumbnails.getContext("2d").getImageData(0, 0, width, height);
            const opaque = [...Array(data.length / 4).keys()].filter((k) => data[4 * k + 3] === 255);
            return opaque.map((k) => [k % thumbnails.width, Math.floor(k / thumbnails.width)]);
        }"""
        box, covered = opened.page.locator("#stage").bounding_box(), np.array(opened.page.evaluate(painted))
        centre = covered.mean(0) + np.array([box["x"], box["y"]])
        np.testing.assert_allclose(centre, opened.on_screen(model.embedding_[7]), atol=2)
        opened.page.click("#panel .member")
        read = "canvas => [...canvas.getContext('2d').getImageData(0, 0, 6, 4).data]"
        shown = np.reshape(opened.page.locator("#panel canvas.large").evaluate(read), (4, 6, 4))
    np.testing.assert_array_equal(shown[..., :3], PICTURES[7])
