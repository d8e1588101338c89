import csv
import os
import shutil
from contextlib import contextmanager

import numpy as np
import pytest

from pyro_models import NPDV
from pyro_models.clustering import NeighbourAgreement
from pyro_models.data.dataset import Dataset
from pyro_models.npdv.inference.schedule import Schedule
from pyro_models.visualization import NeighbourGraph

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
FLAGS = [
    "--disable-gpu",
    "--enable-unsafe-swiftshader",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]
LAPTOP = {"viewport": {"width": 1366, "height": 768}}
PHONE = {"viewport": {"width": 390, "height": 720}, "has_touch": True, "is_mobile": True}
NO_WEBGL = """{
    const canvas = HTMLCanvasElement.prototype, real = canvas.getContext;
    canvas.getContext = function (kind, rest) { return kind === "2d" ? real.call(this, kind, rest) : null; };
}"""


class Visit:
    """An open page. `faults` holds its console errors, and its requests for anything but itself."""

    def __init__(self, browser, path, webgl, screen, view):
        self.page, self.faults = browser.new_page(**screen, offline=True), []
        own = (path.as_uri(), "data:", "blob:")
        self.page.set_default_timeout(45_000)
        self.page.on("console", lambda line: line.type != "error" or self.faults.append(line.text))
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("request", lambda sent: sent.url.startswith(own) or self.faults.append(sent.url))
        if not webgl:
            self.page.add_init_script(NO_WEBGL)
        self.page.goto(path.as_uri() + view)

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def settle(self):
        self.page.wait_for_selector("#map[aria-busy=false]")

    def traces(self):
        self.settle()
        return self.page.evaluate("map.data.map(t => ({colour: t.marker.color, x: [...t.x], y: [...t.y]}))")

    def on_screen(self, points):
        """By the axes that plotly drew, not by the page's own sums."""
        self.settle()
        (left, right), (bottom, top) = self.page.evaluate("[map.layout.xaxis.range, map.layout.yaxis.range]")
        box = self.page.locator("#stage").bounding_box()
        shares = (points - [left, top]) / [right - left, bottom - top]
        return shares * [box["width"], box["height"]] + [box["x"], box["y"]]

    def search(self, query):
        self.page.fill("#search", query)
        self.page.wait_for_function(
            "query => panel.querySelector('h2').textContent === `“${query}”`", arg=query.strip('"')
        )

    def drag(self, path):
        self.page.mouse.move(*path[0])
        self.page.mouse.down()
        for corner in path[1:]:
            self.page.mouse.move(*corner)
        self.page.mouse.up()

    def saved(self, button):
        with self.page.expect_download() as started:
            self.page.click(button)
        return started.value

    def coloured(self):
        """The x of the points that are not greyed out, in order."""
        return sorted(x for trace in self.traces() if trace["colour"] != "#e2e6ec" for x in trace["x"])

    def download(self):
        with self.saved("#download").path().open(newline="", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def visit():
    """`with visit(path) as open_page` fails on any fault of that page."""
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    if not program:
        pytest.skip("needs chromium on PATH, or its path in $CHROMIUM")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)

        @contextmanager
        def visiting(path, webgl=True, phone=False, view=""):
            opened = Visit(browser, path, webgl, PHONE if phone else LAPTOP, view)
            opened.page.wait_for_selector("body[data-ready], #warnings p:has-text('could not be drawn')")
            assert opened.faults == []
            yield opened
            opened.page.close()
            assert opened.faults == []

        yield visiting
        browser.close()


@pytest.fixture(scope="session")
def quick_fit():
    def fit(features, build=NPDV, **options):
        schedule = Schedule(warm_up=25, rounds=1, round_steps=2, round_map_steps=5)
        return build(**({"schedule": schedule, "device": "cpu"} | options)).fit(features)

    return fit


@pytest.fixture(scope="session")
def table(quick_fit):
    """Three blobs, each far out in the column of its own number, and their fit in three dimensions.

    This clustering tiles each blob with components, so that there are finer resolutions to show.
    """
    classes = np.arange(150) % 3
    features = np.random.default_rng(0).normal(size=(150, 4)) + 9 * np.eye(4)[classes]
    names = ["<b>a</b>", "b", "c", "noise"]
    data = Dataset("blobs", features, labels=np.array(["10", "2", "$x$"])[classes], feature_names=names)
    tiled = {"clustering": NeighbourAgreement(), "graph": NeighbourGraph(lift=0.5)}
    schedule = Schedule(warm_up=25, rounds=1, round_steps=2, round_map_steps=5, antithetic=False)
    return data, quick_fit(features, n_components=3, standardize=False, schedule=schedule, **tiled)
