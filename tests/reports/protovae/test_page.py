import io
import re

import numpy as np
import pytest
import torch
from PIL import Image

from pyro_models.data.images import Sprites
from pyro_models.data.images.arrays import ArrayImages
from pyro_models.protovae import presets
from pyro_models.protovae.factors.dials import Dials
from pyro_models.reports.protovae.figures import latent_factors, prototype_plane
from pyro_models.reports.protovae.page import write_report

IMAGES = Sprites(shapes=[0], scales=[5], orientations=[0], xs=[0, 9, 18], ys=[0, 20])


def fitted(images):
    return presets.cpu(max_steps=2, latent_dim=3, image_size=8, device="cpu").fit(images)


def test_sliders_move_their_own_latent_and_the_charts_are_the_models(visit, tmp_path):
    model = fitted(IMAGES)
    model.latent_kl_ = np.array([0.01, 3.0, 1.0])
    # The three latents are decoded as red, green and blue.
    model.networks_.latents = lambda images: torch.zeros(len(images), 3)
    model.networks_.decode = lambda z: ((z + 2) / 4)[..., None, None].expand(-1, -1, 8, 8)
    write_report(tmp_path / "report.html", model, IMAGES, {"dataset": "<i>mine</i>", "mig": 0.25})

    with visit(tmp_path / "report.html") as opened:
        page = opened.page

        def colour(latent):
            with Image.open(io.BytesIO(page.locator(".window").nth(latent).screenshot())) as shot:
                return shot.convert("RGB").getpixel((20, 20))

        def plotted(selector):
            page.locator(selector).first.scroll_into_view_if_needed()
            page.wait_for_selector(f"{selector} .main-svg")
            return page.locator(selector).first.evaluate("node => node.data")

        assert opened.texts("h1") == ["<i>mine</i>"]
        assert opened.texts(".latent b") == ["z1", "z2"]
        page.fill("#slider-0", "20")
        page.fill("#slider-1", "5")
        assert opened.texts("output") == ["2.0", "-1.0"]
        np.testing.assert_allclose([colour(0), colour(1)], [[128, 255, 128], [128, 128, 64]], atol=4)
        page.click("#play")
        page.wait_for_function("document.querySelector('output').value !== '2.0'")
        assert opened.texts("#play") == ["Pause"]
        page.click("#play")
        assert opened.texts("#play") == ["Play all"]

        assert page.locator(".pairs img").count() == 2 * len(IMAGES)
        assert opened.texts("#scores dd") == ["0.25"]
        assert opened.texts("#matrix td") == [f"{x:.2f}" for x in latent_factors(model, IMAGES)[1].ravel()]
        assert plotted("#kl")[0]["y"] == pytest.approx([3, 1, 0.01])
        plane = prototype_plane(model, IMAGES)[0]
        assert {t["name"]: t["x"] for t in plotted("#prototypes")} == dict(
            zip("xy", plane[..., 0].tolist(), strict=True)
        )
        first = next(values for name, values in model.history_.items() if name != "step")
        assert plotted("#curves .chart")[0]["y"] == pytest.approx(first)


def test_a_rings_slider_goes_round_and_a_lines_stops(visit, tmp_path):
    model = fitted(IMAGES)
    model.networks_.dials = dials = Dials(3, 3, 1, 1)
    dials.forward = lambda z: torch.full((len(z), 2), 0.5)
    dials.latents = lambda turned: turned[:, [0, 1, 1]]
    model.networks_.decode = lambda z: z.clamp(0, 1)[..., None, None].expand(-1, -1, 8, 8)
    write_report(tmp_path / "report.html", model, IMAGES, {})
    with visit(tmp_path / "report.html") as opened:
        assert opened.texts(".latent .hint") == ["ring", "line"]
        for slider in ("#slider-0", "#slider-1"):
            opened.page.fill(slider, "20")
            opened.page.press(slider, "ArrowRight")
        assert opened.texts("output") == ["18°", "1.00"]
        with Image.open(io.BytesIO(opened.page.locator(".window").first.screenshot())) as shot:
            np.testing.assert_allclose(shot.convert("RGB").getpixel((20, 20)), [13, 128, 128], atol=4)


def test_a_slider_names_the_factor_that_its_latent_holds(tmp_path):
    model = fitted(IMAGES)
    model.latent_kl_ = np.array([0.01, 3.0, 1.0])

    def centres(images):
        x, y = (images.sum(other).flatten(1).argmax(1).float() for other in (2, 3))
        return torch.stack([0 * x, y, x], 1)

    model.networks_.latents = model.networks_.codes = centres
    write_report(tmp_path / "report.html", model, IMAGES, {})
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall('class="holds">(.*?)<', page) == ["100% of y", "100% of x"]


def test_own_pictures_have_no_factors_and_a_collapsed_code_is_flagged(visit, tmp_path):
    images = ArrayImages(np.random.default_rng(0).random((3, 8, 8)))
    model = fitted(images)
    model.latent_kl_ = np.zeros(3)
    write_report(tmp_path / "report.html", model, images, {})
    with visit(tmp_path / "report.html") as opened:
        assert "No latent is in use" in opened.texts("#warnings > .warning")[0]
        assert opened.page.locator(".latent").count() == 3
        assert opened.page.locator("#matrix, #prototypes").count() == 0
