"""The live view and the replays, in real headless Chromium."""

import io
import os
import re
import shutil
import socket
import time

import numpy as np
import pytest
from PIL import Image

import holonom as hn

HOSTILE = '</script><img src=x onerror="window.hacked=1"> $a_b$'


@pytest.fixture(scope="module")
def browser():
    """CI sets HOLONOM_NEEDS_CHROMIUM, so that there a missing browser fails."""
    api = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with api.sync_playwright() as playwright:
        if not program and not os.path.exists(playwright.chromium.executable_path):
            report = pytest.fail if os.environ.get("HOLONOM_NEEDS_CHROMIUM") else pytest.skip
            report("Chromium is not installed. Install it from the system's packages, or: playwright install chromium")
        yield playwright.chromium.launch(executable_path=program, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def page(browser):
    """A page that can reach files and the loopback, and nothing else."""
    context = browser.new_context(viewport={"width": 1000, "height": 640})
    page = context.new_page()
    page.set_default_timeout(90_000)
    page.refused = []
    context.route(
        re.compile(r"https?://(?!127\.0\.0\.1:)"), lambda route: (page.refused.append(route.request.url), route.abort())
    )
    yield page
    context.close()


def wait_for(find, seconds=90):
    end = time.monotonic() + seconds
    while (found := find()) is None or found is False:
        assert time.monotonic() < end
        time.sleep(0.1)
    return found


def blue_pixels(page, width=650):
    """The x and y of the pixels of the first body."""
    pixels = np.array(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), int)[40:540, :width]
    return np.argwhere(pixels[..., 2] - pixels[..., 0] > 60)[:, ::-1] + [0, 40]


def bob(page, near=None):
    found = blue_pixels(page)
    middle = found.mean(axis=0) if len(found) > 30 else None
    return middle if middle is None or near is None or near(*middle) else None


def test_a_bob_can_be_dragged_and_let_go(page):
    with hn.live(hn.load("pendulum", {"theta0": 0, "g": 9.81}), port=0, browser=False) as view:
        page.goto(view.url)
        x, y = wait_for(lambda: bob(page))
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + 150, y - 30, steps=6)
        wait_for(lambda: bob(page, lambda now, _: now > x + 90))
        assert view._player.sim["bob.x"] > 0.15 and view._player.sim["rod.length"] == pytest.approx(1, abs=1e-6)
        page.mouse.up()
        wait_for(lambda: view._player.sim.t > 0 and view._player.rows[-1][-1] < -0.1)
        assert not page.refused


def test_the_controls_and_a_file_that_changes(page, tmp_path):
    model, file = hn.load("pendulum"), tmp_path / "model.toml"
    model.name = HOSTILE
    model.add_parameter(HOSTILE, 1)
    hn.save(model, file)
    with hn.live(file, port=0, browser=False) as view:
        page.goto(view.url)
        page.get_by_role("button", name="Pause").click()
        wait_for(lambda: not view._playing)
        page.get_by_role("button", name="Reset").click()
        page.get_by_text("t = 0.00 s").wait_for()
        page.get_by_role("button", name="Step").click()
        wait_for(lambda: view._player.sim.t > 0)

        page.get_by_role("slider").nth(1).press("Home")
        wait_for(lambda: view._player.model.parameters["L"] == pytest.approx(0.1))
        page.get_by_label("Method").first.click()
        page.get_by_role("option", name="rk4").click()
        page.get_by_text("rk4, dt 0.001").wait_for()

        text = file.read_text()
        file.write_text(text.replace("mass = 1.0", "mass = -1.0"))
        page.get_by_text("particles.bob.mass: is -1").wait_for()
        file.write_text(text.replace("L = 1.0", "L = 3.0"))
        wait_for(lambda: view._player.model.parameters["L"] == 3)
        assert page.get_by_text(HOSTILE).count() and page.evaluate("window.hacked") is None


def test_a_replay_plays_with_no_network(page, tmp_path):
    model = hn.load("pendulum")
    model.name = HOSTILE
    hn.animate(model, tmp_path / "run.html", methods=["dop853", "rk4:none:dt=0.01"], until=10)
    page.context.set_offline(True)
    page.goto((tmp_path / "run.html").as_uri())
    first = wait_for(lambda: found if len(found := blue_pixels(page, 1000)) > 60 else None)
    assert first[:, 0].min() < 500 < first[:, 0].max()
    wait_for(lambda: abs(blue_pixels(page, 1000)[:, 0].mean() - first[:, 0].mean()) > 30)
    assert not page.refused and page.title().startswith(HOSTILE) and page.evaluate("window.hacked") is None


def test_the_view_listens_on_the_loopback_only():
    with hn.live("pendulum", port=0, browser=False) as view:
        assert view._server.get_host() == "127.0.0.1"
        socket.create_connection(("127.0.0.1", int(view.url.rpartition(":")[2]))).close()
