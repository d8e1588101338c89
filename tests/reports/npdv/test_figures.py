import io

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

from pyro_models.errors import InputError
from pyro_models.reports.npdv import figures
from pyro_models.reports.npdv.maps import palette


@pytest.fixture
def ax():
    return Figure().subplots()


def test_every_figure_saves_for_a_paper(table):
    data, model = table
    plots = [plot for name, plot in vars(figures).items() if name.startswith("plot_") and name != "plot_map"]
    figure = Figure(figsize=(12, 12))
    for plot, ax in zip(plots, figure.subplots(3, 3).flat, strict=True):
        assert plot(ax, model, *[data.labels] * (plot is figures.plot_cross_table)) is ax
        assert ax.has_data()
    for kind, start in {"png": b"\x89PNG", "pdf": b"%PDF", "svg": b"<?xml"}.items():
        figure.savefig(file := io.BytesIO(), format=kind, dpi=40)
        assert file.getvalue().startswith(start)


def test_the_weights_and_their_intervals_are_the_summarys(ax, table):
    summary = table[1].summary()
    figures.plot_weights(ax, table[1])
    assert [bar.get_height() for bar in ax.patches] == summary["weight"].tolist()
    ends = np.array(ax.collections[0].get_segments())[..., 1]
    np.testing.assert_array_equal(ends, summary[["weight_low", "weight_high"]])


def test_the_cross_table_counts_the_classes(ax, table):
    data, model = table
    figures.plot_cross_table(ax, model, data.labels)
    assert [text.get_text() for text in ax.texts] == ["50"] * 3


def test_outliers_are_drawn_last(ax, table):
    model = table[1]
    last = figures.plot_outliers(ax, model).collections[0].get_offsets()[-1]
    np.testing.assert_array_equal(last, model.embedding_[model.outlier_scores().argmax(), :2])


def test_mistakes_are_named(ax, table):
    with pytest.raises(InputError, match="1 names for 3 clusters"):
        figures.plot_clusters(ax, table[1], ["one"])
    with pytest.raises(InputError, match="no term 'loss'"):
        figures.plot_history(ax, table[1], ["loss"])
    with pytest.raises(InputError, match="150 rows"):
        figures.plot_cross_table(ax, table[1], [1, 2])


def test_thirty_colours_stand_apart_from_each_other_and_from_the_paper():
    rgb = np.array([to_rgb(colour) for colour in [*palette(30), "white", "0.8"]])
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    to_xyz = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
    x, y, z = np.cbrt(linear @ to_xyz.T / to_xyz.sum(1)).T
    lab = np.column_stack([116 * y, 500 * (x - y), 200 * (y - z)])
    assert pdist(lab).min() > 15  # The least that the eye can tell in CIELAB is about 2.
