"""Working in a table's page: the posterior, other columns, edits, the address, a phone and the keyboard."""

import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageColor

from pyro_models import NPDV
from pyro_models.cli.npdv import main
from pyro_models.cli.npdv.curation.saved_rows import load_rows

COUNT = 320


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Two blobs apart, and two that touch, so that the posterior doubts a split."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("sites")
    kind = np.arange(COUNT) % 4
    centres = np.array([[0, 0, 0], [3.1, 0, 0], [0, 10, 0], [0, 0, 10]])
    table = pd.DataFrame(centres[kind] + rng.normal(size=(COUNT, 3)), columns=["a", "b", "income"])
    table["income"] = (1_200_000 + 10_000 * table["income"]).round(2)
    table.loc[0, ["b", "income"]] = np.nan, 1_206_693.91
    table["site"] = np.where(kind == 3, "Nord", "Sud")
    table["team"] = np.where(rng.random(COUNT) < 0.2 + 0.6 * (kind == 2), "red", "blue")
    table["day"] = [f"2024-{1 + row // 40:02}-{1 + row % 28:02}" for row in range(COUNT)]
    table.assign(kind=kind).to_csv(folder / "sites.csv", index=False)
    options = [
        "--label-column",
        "kind",
        "--columns",
        "a",
        "b",
        "income",
        "site",
        "--warm-up",
        "25",
        "--rounds",
        "1",
    ]
    out = folder / "run"
    assert (
        main(["fit", "--input", str(folder / "sites.csv"), "--out", str(out), "--device", "cpu", *options])
        == 0
    )
    model = NPDV.load(out / "model", "cpu")
    return SimpleNamespace(
        out=out, path=out / "report.html", table=table, model=model, data=load_rows(out / "rows", None)
    )


@pytest.fixture(scope="module")
def opened(visit, run):
    with visit(run.path, webgl=False) as open_page:
        yield open_page


@pytest.fixture
def sites(opened):
    yield opened
    opened.page.evaluate("location.hash = ''; scrollTo(0, 0)")
    opened.page.wait_for_selector("#panel[data-view=overview]")
    opened.settle()
    assert opened.faults == []


def places(run, rows):
    return sorted(run.model.embedding_[rows, 0])


def test_the_tree_has_the_models_splits_and_a_node_shows_its_rows(sites, run):
    tree, page = run.model.cluster_tree(), sites.page
    page.locator("#tree").scroll_into_view_if_needed()
    page.wait_for_selector(".fork")
    forks = dict(page.eval_on_selector_all(".fork", "all => all.map(f => [+f.dataset.node, +f.textContent])"))
    assert forks == pytest.approx(dict(100 * tree["split_probability"][: len(forks)]), abs=0.51)
    assert len(forks) >= run.model.n_clusters_ - 1
    page.click(".tree [data-node='1']")
    assert sites.texts("#count") == [f"{tree['size'][1]} points"]
    assert len(sites.coloured()) == tree["size"][1] < COUNT


def test_similarities_and_standing_agree_with_the_models_draws(sites, run):
    model, page = run.model, sites.page
    together, draws = model.co_clustering(np.arange(COUNT)), model.sample_partitions(256)
    members = np.eye(model.n_clusters_)[model.labels_] / np.bincount(model.labels_)
    expected = members.T @ together @ members
    page.locator("#similarity").scroll_into_view_if_needed()
    page.wait_for_selector(".matrix")
    order = [int(text) for text in sites.texts(".matrix span")[1 : 1 + model.n_clusters_]]
    shown = np.reshape([int(text or 0) for text in sites.texts(".matrix button")], expected.shape) / 100
    np.testing.assert_allclose(shown, expected[np.ix_(order, order)], atol=0.06)
    assert ((expected > 0.1) & (expected < 0.9)).any()
    for k in range(model.n_clusters_):
        page.click(f"#clusters button >> nth={k}")
        own = model.labels_ == k
        shared = [(np.bincount(d[own]).max(), np.sum(d == np.bincount(d[own]).argmax())) for d in draws]
        stands = np.mean([held >= 0.9 * max(own.sum(), size) for held, size in shared])
        assert float(sites.texts("#panel dd")[-1].strip("<>%")) / 100 == pytest.approx(stands, abs=0.15)


def test_stepping_through_draws_shows_each_partition(sites, run):
    x, draws = run.model.embedding_[:, 0], run.model.sample_partitions(30)
    other = next(n for n, draw in enumerate(draws) if draw.max() + 1 != run.model.n_clusters_)
    for number in range(other + 1):
        sites.page.click("#later-draw")
        assert sites.texts("#draw-number") == [f"Draw {number + 1} of 30"]
    labels = draws[other]
    assert [trace["x"] for trace in sites.traces()] == [x[labels == k].tolist() for k in np.unique(labels)]
    assert f"has {labels.max() + 1} clusters" in (told := sites.texts("#draw-changes")[0])
    assert "neither" not in told
    assert len({trace["colour"] for trace in sites.traces()}) == labels.max() + 1
    sites.page.click("#play")
    sites.page.wait_for_selector(f"#draw-number:has-text('Draw {other + 3} of')")
    assert sites.texts("#play") == ["Pause"]
    sites.page.click("#no-draw")
    assert (sites.texts("#play"), len(sites.traces())) == (["Play"], run.model.n_clusters_)


def test_another_column_colours_and_filters(sites, run):
    page, red = sites.page, (run.table["team"] == "red").to_numpy()
    page.select_option("#colour", label="team")
    assert [sorted(trace["x"]) for trace in sites.traces()] == [places(run, ~red), places(run, red)]
    assert (
        page.eval_on_selector("#clusters .dot", "dot => getComputedStyle(dot).backgroundColor")
        == "rgba(0, 0, 0, 0)"
    )
    page.click("#legend button:has-text('red')")
    assert sites.coloured() == places(run, red)
    page.click("#clusters button")
    assert sites.texts("#panel h2") == ["Cluster 0, team = red"]
    assert sites.coloured() == places(run, red & (run.model.labels_ == 0))
    page.select_option("#filter", label="day = 2024-01-01/2024-01-07")
    first_week = (run.table["day"] <= "2024-01-07").to_numpy()
    assert sites.coloured() == places(run, first_week & (run.model.labels_ == 0))


def test_shares_by_group_and_over_time_are_the_models(sites, run):
    page = sites.page
    page.locator("#by").scroll_into_view_if_needed()
    page.select_option("#by", label="team")
    page.wait_for_selector(".interval")
    expected = run.model.clusters_by(run.table["team"]).sort_values(["cluster", "value"])
    shown = [float(text.strip("<>%")) / 100 for text in sites.texts(".interval .figure")]
    assert shown == pytest.approx(expected["share"].tolist(), abs=0.02)
    page.select_option("#by", label="day")
    weeks = run.model.clusters_by(run.table["day"])["value"].nunique()
    assert page.locator("#shares rect").count() == weeks * run.model.n_clusters_


def test_a_table_reads_in_its_own_units(sites, run):
    page, k = sites.page, run.model.labels_[3]
    page.click(f"#clusters button >> nth={k}")
    income = run.table["income"]
    lines = sites.texts("#panel .feature")
    assert any(
        line.startswith(f"income{income[run.model.labels_ == k].mean():,.0f}all {income.mean():,.0f}")
        for line in lines
    )
    assert any(line.startswith("site = Nord100%all 25.0%") for line in lines)
    assert "site = Nord" in pd.read_csv(run.out / "clusters.csv")["keywords"][k]
    page.evaluate("location.hash = 'point=0'")
    page.wait_for_selector("#back")
    assert dict(zip(sites.texts("#panel dt"), sites.texts("#panel dd"), strict=True))["b"] == "missing"
    assert any(line.startswith("income1,206,693.91") for line in sites.texts("#panel .feature"))


def test_edits_show_at_once_and_npdv_edit_takes_them(sites, run, visit, tmp_path):
    page, sizes = sites.page, np.bincount(run.model.labels_)
    page.click("#clusters button >> nth=1")
    page.fill("#name", "=Süd, east")
    page.press("#name", "Enter")
    page.select_option("#partner", "2")
    assert sites.texts("#panel h2") == ["Cluster 1"]
    page.click("#merge")
    assert sites.texts("#panel h2") == ["Cluster 1 + 2"]
    assert sites.texts("#clusters button")[1] == f"1+2=Süd, east{sizes[1] + sizes[2]}"
    assert {(line["level"], line["name"], line["empty"]) for line in sites.download()} == {
        ("1", "'=Süd, east", "0")
    }
    sites.saved("#save-edits").save_as(tmp_path / "edits.csv")
    address = page.evaluate("location.hash")
    page.go_back()
    page.wait_for_selector("#panel[data-view=overview]")
    page.click("#clusters button:has-text('1+2')")
    page.click("#undo")
    assert page.locator("#clusters button").count() == len(sizes)

    shutil.copytree(run.out, tmp_path / "run")
    assert main(["edit", str(tmp_path / "run"), "--edits", str(tmp_path / "edits.csv")]) == 0
    edited = NPDV.load(tmp_path / "run/model", "cpu")
    assert (edited.n_clusters_, edited.cluster_names_[1]) == (len(sizes) - 1, "=Süd, east")
    with visit(tmp_path / "run/report.html", webgl=False, view=address) as reloaded:
        assert reloaded.texts("#level-count") == [f"{len(sizes) - 1} clusters, as fitted"]
        assert "made for other clusters" in reloaded.texts(".warning")[-1]


def test_the_address_holds_the_view_and_back_undoes_it(sites, run, visit):
    page, points = sites.page, run.model.embedding_
    page.fill("#level", "0")
    page.select_option("#colour", "entropy")
    box = page.locator("#stage").bounding_box()
    page.click("#lasso")
    sites.drag(
        np.array([[0.02, 0.02], [0.98, 0.02], [0.02, 0.98]]) * [box["width"], box["height"]]
        + [box["x"], box["y"]]
    )
    page.mouse.move(box["x"] + 300, box["y"] + 200)
    page.mouse.wheel(0, -300)
    page.wait_for_function("location.hash.includes('at=')")
    page.click("nav a[href='#run']")
    page.evaluate("scrollTo(0, 0)")
    seen = sites.traces(), sites.texts("#level-count, #count, #legend"), sites.on_screen(points)
    with visit(run.path, webgl=False, view=page.evaluate("location.hash")) as other:
        assert (other.traces(), other.texts("#level-count, #count, #legend")) == seen[:2]
        np.testing.assert_allclose(other.on_screen(points), seen[2], atol=0.5)
    page.go_back()
    page.wait_for_selector("#panel[data-view=overview]")
    assert page.input_value("#colour") == "entropy"
    page.go_back()
    page.wait_for_function("colour.value === 'cluster'")


def test_a_mistyped_address_gives_the_usual_view(sites, run):
    sites.page.evaluate(
        "location.hash = 'level=99&show=cluster:99&colour=x&draw=-1&at=a&point=1e9&names=[&only=9:9'"
    )
    sites.page.wait_for_function("location.hash.length > 1")
    assert sites.texts("#panel h2") == ["All points"]
    assert len(sites.traces()) == run.model.n_clusters_


def test_the_picture_is_the_view(sites, run):
    sites.page.click("#show-names")
    colours = [trace["colour"] for trace in sites.traces()]
    box = sites.page.locator("#stage").bounding_box()
    pixels = (2 * (sites.on_screen(run.model.embedding_) - [box["x"], box["y"]])).astype(int)
    with Image.open(sites.saved("#save").path()) as picture:
        found = np.asarray(picture.convert("RGB"), dtype=int)[pixels[:, 1], pixels[:, 0]]
    sites.page.click("#show-names")
    expected = np.array([ImageColor.getrgb(colour) for colour in colours])[run.model.labels_]
    assert (abs(found - expected).max(1) < 45).mean() > 0.9


def test_the_keyboard_alone_reaches_a_download_and_moves_the_map(visit, run):
    with visit(run.path, webgl=False) as opened:
        page, points = opened.page, run.model.embedding_

        def press(*keys):
            for key in keys:
                page.keyboard.press(key)
            return page.evaluate("document.activeElement.id")

        assert press("Tab", "Enter", "ArrowDown", "Enter", "Tab") == "download"
        assert opened.texts("#panel h2") == ["Cluster 1"]
        page.focus("#lasso")
        assert press("Enter", "Escape") == "lasso"
        assert (page.get_attribute("#lasso", "aria-pressed"), opened.texts("#panel h2")) == (
            "false",
            ["Cluster 1"],
        )
        before = opened.on_screen(points)
        page.focus(".skip >> nth=1")
        assert press("Enter", "ArrowLeft") == "stage"
        np.testing.assert_allclose(opened.on_screen(points) - before, [[60, 0]] * COUNT, atol=0.1)
        press("+")
        np.testing.assert_allclose(
            np.ptp(opened.on_screen(points), axis=0), 1.5 * np.ptp(before, axis=0), rtol=1e-3
        )


def test_a_phone_has_a_full_width_map_that_pinches_and_details_in_view(visit, run):
    with visit(run.path, webgl=False, phone=True) as opened:
        page, points = opened.page, run.model.embedding_
        box, before = page.locator("#stage").bounding_box(), opened.on_screen(points)
        assert box["width"] == page.evaluate("document.documentElement.scrollWidth") == 390
        touches, y = page.context.new_cdp_session(page), box["y"] + 8
        for kind, reach in (("touchStart", 30), ("touchMove", 45), ("touchMove", 60), ("touchEnd", 0)):
            fingers = [{"x": 195 + side * reach, "y": y, "id": side + 1} for side in (-1, 1) if reach]
            touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        page.wait_for_function("location.hash.includes('at=')")
        np.testing.assert_allclose(opened.on_screen(points) - [195, y], 2 * (before - [195, y]), atol=2)
        page.tap("#reset")
        page.tap("#show-names")
        page.touchscreen.tap(*opened.on_screen(points)[0])
        page.wait_for_selector("#panel[data-view=point]")
        page.tap("#clusters button")
        page.wait_for_selector("#panel[data-view=cluster]")
        page.tap("#lasso")
        corners = [(3, y), (387, y), (387, y + box["height"] - 12), (3, y + box["height"] - 12)]
        for kind, (left, top) in zip(["touchStart", *["touchMove"] * 3], corners, strict=True):
            touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": left, "y": top}]})
        touches.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        page.wait_for_selector(f"#count:has-text('{COUNT} points')")
        assert page.locator("#panel h2").bounding_box()["y"] < 720 - 100
