"""The page of tables and pictures, and of fits that are not the default."""

from dataclasses import replace
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pytest

from pyro_models.data.numeric_sets import load_digits
from pyro_models.npdv.inference.schedule import Schedule
from pyro_models.npdv.posterior import fitted
from pyro_models.priors import StandardNormal
from pyro_models.reports.npdv.page import write_report


@pytest.fixture(scope="module")
def blobs(visit, table, tmp_path_factory):
    path = tmp_path_factory.mktemp("blobs") / "report.html"
    with patch.object(fitted, "FULL_TRUNCATION", 0.03):
        write_report(path, *table)
    with visit(path) as open_page:
        yield open_page


def test_finer_clusters_are_listed_and_named_without_overlap(blobs, table):
    page, slider, model = blobs.page, blobs.page.locator("#level"), table[1]
    fitted = slider.input_value()
    slider.fill(slider.get_attribute("max"))
    sizes = model.summary(8)["size"].tolist()
    assert len(sizes) > model.n_clusters_
    assert [len(trace["x"]) for trace in blobs.traces()] == sizes
    assert blobs.texts("#clusters .figure") == [str(size) for size in sizes]
    assert page.locator("#cross tbody tr").count() == len(sizes)
    boxes = [name.bounding_box() for name in page.locator(".name:visible").all()]
    assert len(boxes) > model.n_clusters_
    for a, b in combinations(boxes, 2):
        sides = (("x", "width"), ("y", "height"))
        assert any(a[at] + a[side] <= b[at] or b[at] + b[side] <= a[at] for at, side in sides)
    slider.fill(fitted)


def test_a_table_in_three_dimensions(blobs, table):
    page, (data, model) = blobs.page, table
    assert any("truncation is full" in text for text in blobs.texts(".warning"))
    page.select_option("#plane", "1,2")
    assert blobs.traces()[0]["y"] == model.embedding_[model.labels_ == 0, 2].tolist()
    assert blobs.texts("#cross thead th")[1:] == ["$x$", "2", "10"]
    page.click(f"#cross tbody tr:nth-child({model.labels_[0] + 1}) td:last-child button")
    column = data.features[:, 0]
    shift = (column[::3].mean() - column.mean()) / column.std()
    assert blobs.texts("#panel div.line")[0].startswith("<b>a</b>")
    assert blobs.texts("#panel div.line .fixed")[0] == f"+{shift:.1f} sd"
    page.click("#panel .member")
    assert any(line.startswith(f"<b>a</b>{column[0]:.13g}") for line in blobs.texts("#panel div.line"))


def test_pictures_on_a_line_with_no_mixture_and_no_webgl(visit, quick_fit, tmp_path):
    data = replace(load_digits(limit=60), labels=None)
    short = Schedule(warm_up=3, rounds=0)
    model = quick_fit(data.features, prior=StandardNormal(), n_components=1, schedule=short)
    write_report(tmp_path / "report.html", data, model)
    with visit(tmp_path / "report.html", webgl=False) as opened:
        page = opened.page
        assert any("has not converged" in text for text in opened.texts(".warning"))
        assert page.locator("#map path.point").count() == 60
        assert page.locator("#levels:visible, #cross-card:visible").count() == 0
        page.click("#clusters button")
        assert opened.texts("#panel dd")[:2] == ["60 points", "100%"]
        opened.search(data.ids[7])
        page.click("#panel .member")
        read = "canvas => [...canvas.getContext('2d').getImageData(0, 0, 8, 8).data]"
        greys = np.array(page.locator("#panel canvas.large").evaluate(read))[::4]
        np.testing.assert_allclose(greys, 255 - data.features[7] * 255 / 16, atol=0.51)
