"""The page of some texts in a browser, checked against what Python says of the same fit."""

import io
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path as Polygon
from PIL import Image, ImageColor

from pyro_models.data.features.keywords import cluster_keywords
from pyro_models.data.features.text_features import text_dataset
from pyro_models.reports.npdv.page import write_report
from pyro_models.reports.spreadsheets import write_csv

TOPICS = {
    "<i>sea</i>": "ship sail harbour wave anchor crew storm deck island tide",
    "=farm": "wheat barn cattle plough harvest fence tractor meadow sheep grain",
    "music": "violin piano chord melody concert drum choir rhythm opera flute",
    "law": "court judge jury verdict appeal witness lawyer statute trial prison",
}
MARKUP = '</script><img src="x.png" onerror="document.title=1"> {{ 7 * 7 }} &amp; <b>ship</b> "sail"'
MARKUP += "\ncrew é 大海原"
AWKWARD = [
    MARKUP,
    "=1+1 wheat barn",
    "+violin piano",
    "-court judge",
    " @ship sail",
    "\twheat grain",
    "-1.5e3",
]
NAME = "<u>notes</u> & {{ more }}"


@pytest.fixture(scope="module")
def opened(visit, quick_fit, tmp_path_factory):
    rng, labels = np.random.default_rng(0), np.resize(list(TOPICS), 240)
    texts = [" ".join(rng.choice(TOPICS[label].split(), 5, replace=False)) for label in labels]
    texts[: len(AWKWARD)] = AWKWARD
    data = replace(text_dataset(NAME, texts), labels=labels, ids=[f"@n{row:03}" for row in range(240)])
    model = quick_fit(data.features)
    logits = model.model_.clustering.logits
    logits.clamp_(min=-30).div_(7.5)  # Doubt enough that the second and third clusters show.
    path = tmp_path_factory.mktemp("page") / "report.html"
    write_report(path, data, model)
    with visit(path) as open_page:
        yield SimpleNamespace(visit=open_page, page=open_page.page, data=data, model=model)


@pytest.fixture
def notes(opened):
    yield opened
    opened.page.keyboard.press("Escape")
    opened.page.evaluate("location.hash = ''")
    opened.visit.settle()
    assert opened.visit.faults == []


def test_the_harness_notices_errors_and_requests(visit, tmp_path):
    for number, fault in enumerate(["<script>console.error('no')</script>", "<script src='a.js'></script>"]):
        (tmp_path / "a.js").write_text("")
        (path := tmp_path / f"{number}.html").write_text(f"<body data-ready>words{fault}")
        with pytest.raises(AssertionError), visit(path):
            pass


def test_markup_shows_as_typed(notes):
    notes.visit.search("<img src=")
    assert notes.visit.texts("#panel mark") == ["<img", "src="]
    notes.page.click("#panel .member")
    assert notes.visit.texts("#panel .text.full") == [MARKUP]
    notes.page.select_option("#colour", "label")
    assert notes.visit.texts("#legend button") == notes.visit.texts("#cross thead th")[1:] == sorted(TOPICS)
    assert notes.visit.texts("h1") == [NAME]
    assert notes.page.title() == f"{NAME} · NPDV"
    assert notes.page.locator("img, u").count() == 0


def test_search_finds_highlights_and_downloads_the_matching_texts(notes):
    notes.visit.search("VIOLIN drum")
    rows = [row for row, text in enumerate(notes.data.texts) if "violin" in text and "drum" in text]
    assert len(rows) > 3
    assert notes.visit.texts("#count") == [f"{len(rows)} points"]
    _, *coloured = notes.visit.traces()
    assert sorted(x for trace in coloured for x in trace["x"]) == sorted(notes.model.embedding_[rows, 0])
    assert [line["id"] for line in notes.visit.download()] == [f"'@n{row:03}" for row in rows]
    notes.visit.search("(no such[")
    assert notes.visit.texts("#count") == ["0 points"]


@pytest.mark.parametrize(
    ("query", "pattern"),
    [
        ("law", r"\blaw\b"),
        ("law*", r"\blaw"),
        ("rain", r"\brain\b"),
        ('"wheat barn"', r"\bwheat barn\b"),
        ("海", "海"),
    ],
)
def test_search_takes_whole_words_prefixes_and_phrases(notes, query, pattern):
    notes.visit.search(query)
    count = sum(bool(re.search(pattern, text)) for text in notes.data.texts)
    assert notes.visit.texts("#count") == [f"{count} point{'s' * (count != 1)}"]


def test_back_from_a_point_returns_to_the_same_place_in_the_list(notes):
    page = notes.page
    notes.visit.search("n*")
    page.click("#more")
    hit = page.locator("#panel .member").nth(40)
    hit.scroll_into_view_if_needed()
    top = page.evaluate("panel.scrollTop")
    for leave in (lambda: page.click("#back"), page.go_back):
        hit.click()
        assert notes.visit.texts("#panel h2") == ["Point @n040"]
        leave()
        page.wait_for_selector("#count")
        assert (page.locator("#panel .member").count(), page.evaluate("panel.scrollTop")) == (60, top)
    assert top > 0


def test_a_selection_follows_the_slider_or_clears(notes):
    page, model, fitted = notes.page, notes.model, notes.page.input_value("#level")
    page.click("#unsure")
    before = notes.visit.download()
    page.fill("#level", str(int(fitted) - 1))
    lines = notes.visit.download()
    unsure = np.flatnonzero(model.probabilities_at(float(lines[0]["level"])).max(1) < 0.9)
    assert sorted(int(line["id"][3:]) for line in lines) == unsure.tolist()
    assert len(unsure) < len(before)
    page.click("#cross td button")
    page.fill("#level", fitted)
    assert notes.visit.texts("#panel h2") == ["All points"]
    assert notes.visit.saved("#download").suggested_filename == "page-all.csv"


def test_members_sort_by_certainty_either_way(notes):
    notes.page.click("#clusters button")
    chances = notes.model.assignments()["probability"].to_numpy()
    for order, sign in (("sure", -1), ("unsure", 1)):
        notes.page.select_option("#sort", order)
        shown = [chances[int(text[2:5])] for text in notes.visit.texts("#panel .pages .words")]
        assert shown == pytest.approx(sign * np.sort(sign * chances[notes.model.labels_ == 0])[:30], abs=1e-4)
    notes.page.select_option("#sort", "")


def test_the_download_defuses_formulas_as_python_does_and_keeps_numbers(notes, tmp_path):
    got, data = pd.DataFrame(notes.visit.download()), notes.data
    write_csv(pd.DataFrame({"id": data.ids, "label": data.labels, "text": data.texts}), tmp_path / "a.csv")
    expected = pd.read_csv(tmp_path / "a.csv", dtype=str)
    assert got[["id", "label", "text"]].to_numpy().tolist() == expected.to_numpy().tolist()
    assert got["text"][: len(AWKWARD)].tolist() == [MARKUP, *(f"'{text}" for text in AWKWARD[1:-1]), "-1.5e3"]
    np.testing.assert_allclose(got[["x", "y"]].astype(float), notes.model.embedding_, rtol=1e-6)
    columns = ["cluster", "probability", "entropy"]
    np.testing.assert_allclose(got[columns].astype(float), notes.model.assignments()[columns], atol=1e-4)


def test_hovering_and_clicking_a_point_show_its_posterior_and_neighbours(notes):
    page, model, data = notes.page, notes.model, notes.data
    page.click("#show-names")
    pixels = notes.visit.on_screen(model.embedding_)
    gaps = np.sort(np.linalg.norm(pixels[:, None] - pixels, axis=2), axis=1)[:, 1]
    row = int(gaps.argmax())
    page.mouse.move(*pixels[row])
    page.wait_for_selector("#tip")
    assert notes.visit.texts("#tip .text") == [data.texts[row]]
    page.mouse.click(*pixels[row])
    assert notes.visit.texts("#panel h2") == [f"Point {data.ids[row]}"]
    chances = model.probabilities_at(1)[row]
    likeliest = np.argsort(-chances)[:3]
    assert notes.visit.texts("#panel button.line b") == [str(k) for k in likeliest]
    assert notes.visit.texts("#panel button.line .figure") == [f"{chances[k]:.1%}" for k in likeliest]
    assert notes.visit.texts("#panel .member .text") == [data.texts[n] for n in model.neighbours(6)[row]]
    page.click("#show-names")


def test_a_cluster_shows_its_weight_keywords_and_rivals(notes):
    notes.page.click("#names .name >> nth=1")
    cluster, labels = notes.model.summary().loc[1], notes.model.assignments()["cluster"].to_numpy()
    interval = f"{cluster.weight_low:.1%} to {cluster.weight_high:.1%}"
    assert [text for text in notes.visit.texts("#panel dd") if not text.isdecimal()][:3] == [
        f"{sum(labels == 1)} points",
        f"{cluster.weight:.1%}",
        interval,
    ]
    keywords = cluster_keywords(notes.data.term_counts, notes.data.vocabulary, labels)[1]
    assert notes.visit.texts("#panel .chip") == keywords
    assert notes.visit.texts("#panel button.line b")[0] == str(int(cluster.confused_with))
    assert {"Typical members", "Borderline members"} < set(notes.visit.texts("#panel h3"))
    assert [line["cluster"] for line in notes.visit.download()] == ["1"] * sum(labels == 1)
    notes.page.click("#more")
    assert notes.page.locator("#panel .pages .member").count() == min(60, sum(labels == 1)) > 30


def test_a_lasso_takes_the_points_inside_and_finds_their_keywords(notes):
    box = notes.page.locator("#stage").bounding_box()
    corners = np.array([[0.01, 0.01], [0.99, 0.2], [0.4, 0.45], [0.1, 0.99]]) * [box["width"], box["height"]]
    corners = (corners + np.array([box["x"], box["y"]])).round()
    pixels = notes.visit.on_screen(notes.model.embedding_)
    # The stage's height is not a whole number of pixels, so the edge is known to one.
    least, most = sorted((Polygon(corners).contains_points(pixels, radius=r) for r in (-2, 2)), key=sum)
    assert 10 < least.sum() <= most.sum() < least.sum() + 5 < 230
    notes.page.click("#lasso")
    notes.visit.drag(corners)
    inside = np.isin(np.arange(240), [int(line["id"][3:]) for line in notes.visit.download()])
    assert (least <= inside).all()
    assert (inside <= most).all()
    keywords = cluster_keywords(notes.data.term_counts, notes.data.vocabulary, inside.astype(int))[1]
    assert notes.visit.texts("#panel .chip") == keywords


def test_webgl_paints_each_cluster_in_its_colour(notes):
    assert notes.page.evaluate("map.data[0].type") == "scattergl"
    colours = [trace["colour"] for trace in notes.visit.traces()]
    notes.page.click("#show-names")
    with Image.open(io.BytesIO(notes.page.locator("#stage").screenshot())) as shot:
        pixels = np.asarray(shot.convert("RGB"), dtype=int)
    notes.page.click("#show-names")
    for colour in colours:
        assert (abs(pixels - ImageColor.getrgb(colour)).max(2) < 12).sum() > 20


def test_recolouring_regroups_the_points(notes):
    model, x = notes.model, notes.model.embedding_[:, 0]
    clusters = np.where(notes.data.empty, model.n_clusters_, model.labels_)  # Empty rows are grey, and last.
    for name, classes in (("cluster", clusters), ("label", notes.data.labels)):
        notes.page.select_option("#colour", name)
        drawn = notes.visit.traces()
        assert [trace["x"] for trace in drawn] == [x[classes == k].tolist() for k in np.unique(classes)]
        assert len({trace["colour"] for trace in drawn}) == len(drawn)
    outliers = np.where(notes.data.empty, np.nan, model.outlier_scores())
    for name, values in (("entropy", model.assignments()["entropy"]), ("outlier", outliers)):
        notes.page.select_option("#colour", name)
        shaded = (values[np.isin(x, trace["x"])] for trace in notes.visit.traces())
        highest = [
            np.nanmax(own) for own in shaded if not np.isnan(own).all()
        ]  # Rows with no value are grey.
        assert len(highest) > 1
        assert highest == sorted(highest)


def test_the_map_pans_and_zooms_without_redrawing_at_each_move(notes):
    page, points = notes.page, notes.model.embedding_
    before, start = notes.visit.on_screen(points), np.array([300.0, 170.0])
    page.evaluate("window.drawings = 0; map.on('plotly_react', () => drawings++); null")
    page.evaluate(  # In one task, so that a slow machine cannot pass for a pause.
        """([x, y]) => { stage.setPointerCapture = () => {};
        const send = (type, k) => stage.dispatchEvent(
            new PointerEvent(type, {clientX: x + 5 * k, clientY: y + 2 * k, buttons: 1}));
        send("pointerdown", 0); for (let k = 1; k <= 10; k++) send("pointermove", k); send("pointerup", 10);
        delete stage.setPointerCapture; }""",
        start.tolist(),
    )
    panned = notes.visit.on_screen(points)
    np.testing.assert_allclose(panned, before + np.array([50, 20]), atol=0.1)
    assert page.evaluate("drawings") == 1
    page.mouse.move(*start)
    page.mouse.wheel(0, -200)
    page.wait_for_function("drawings === 2")
    np.testing.assert_allclose(
        notes.visit.on_screen(points) - start, (panned - start) * np.exp(0.4), atol=0.5
    )
    notes.visit.drag([start, start + 30])
    np.testing.assert_allclose(
        notes.visit.on_screen(points) - start - 30, (panned - start) * np.exp(0.4), atol=0.5
    )


def test_the_diagnostics_are_the_models(notes):
    def plotted(selector):
        node = notes.page.locator(selector).first
        node.scroll_into_view_if_needed()
        node.locator(".main-svg").first.wait_for()
        return node.evaluate("node => node.data[0].y")

    model = notes.model
    counts = pd.crosstab(model.labels_, notes.data.labels, ~notes.data.empty, aggfunc="sum").fillna(0)
    assert [int(cell or 0) for cell in notes.visit.texts("#cross td")] == counts.to_numpy().ravel().tolist()
    assert plotted("#counts") == model.n_clusters_posterior().tolist()
    assert model.n_clusters_ in plotted("#resolutions")
    assert plotted("#relevance") == pytest.approx(sorted(model.relevance_, reverse=True))
    assert plotted("#curves .chart") == model.history_["objective"]
    assert "DirichletProcess(concentration=1)" in notes.visit.texts("#run dd")
    assert "pyro-ppl" in notes.visit.texts("#versions dt")
    assert not any("truncation" in text for text in notes.visit.texts(".warning"))
