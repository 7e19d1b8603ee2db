"""The live view and the replays, in real headless Chromium.

A page is slow to load, so most tests share one view, and save the model that they need to the file that it watches.
The replay comes first, so that only one page draws at a time.
"""

import io
import os
import re
import shutil
import socket
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
from mechanisms import four_bar, rod_pendulum
from PIL import Image

import holonom as hn

WIDE = {"width": 900, "height": 480}
HOSTILE = '</script><img src=x onerror="window.hacked=1"> $a_b$'
# With no graphics card, a page that draws as often as it can takes all the cores. Viser's notice is in the way.
FEW_FRAMES = """
const sheet = new CSSStyleSheet();
sheet.replaceSync("#webgl-software-rendering { display: none }");
document.adoptedStyleSheets = [sheet];
window.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), 100);
window.cancelAnimationFrame = (id) => clearTimeout(id);
"""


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


@contextmanager
def new_page(browser, size=WIDE):
    """A page that can reach files and the loopback, and nothing else."""
    with browser.new_context(viewport=size) as context:
        page, refused = context.new_page(), []
        page.add_init_script(FEW_FRAMES)
        page.set_default_timeout(90_000)
        context.route(
            re.compile(r"https?://(?!127\.0\.0\.1:)"), lambda route: (refused.append(route.request.url), route.abort())
        )
        yield page
        assert not refused and page.evaluate("window.hacked") is None


class Session:
    """A live view of a file, and a page that shows it."""

    def __init__(self, view, page, file):
        self.view, self.page, self.file = view, page, file
        if page.url.rstrip("/") != view.url:  # otherwise it connects again by itself
            page.goto(view.url)
        wait_for(lambda: bool(view._server.get_clients()))

    @property
    def sim(self):
        return self.view._player.sim

    def open(self, model):
        """Paused at its start. `model` may be the text of the file."""
        self.pause()
        before = self.view._player
        self.file.write_text(model, "utf-8") if isinstance(model, str) else hn.save(model, self.file)
        wait_for(lambda: self.view._player is not before)
        self.page.get_by_text(re.compile(r"t = 0\.0+ s")).wait_for()
        self.notices().first.wait_for(state="detached")

    def press(self, button):
        self.page.get_by_role("button", name=button, exact=True).dispatch_event("click")

    def pause(self):
        self.press("Pause")
        wait_for(lambda: not self.view._playing)

    def field(self, label):
        row = self.page.locator(f"label:text-is('{label}')").locator("xpath=ancestor::*[.//input][1]")
        return row.locator("input").first

    def choose(self, label, option):
        self.field(label).click()
        self.page.get_by_role("option", name=option, exact=True).dispatch_event("click")

    def type(self, label, text):
        self.field(label).fill(text)
        self.field(label).press("Enter")

    def notices(self, text=""):
        return self.page.get_by_role("alert").filter(has_text=text)


@pytest.fixture(scope="module")
def page(browser):
    with new_page(browser) as page:
        yield page


@pytest.fixture(scope="module")
def live(page, tmp_path_factory):
    hn.save(hn.load("pendulum"), file := tmp_path_factory.mktemp("live") / "model.toml")
    page.set_viewport_size(WIDE)
    with hn.live(file, port=urlsplit(page.url).port or 0, browser=False, forces=True) as view:
        yield Session(view, page, file)


def wait_for(find, seconds=90):
    end = time.monotonic() + seconds
    while (found := find()) is None or found is False:
        assert time.monotonic() < end
        time.sleep(0.1)
    return found


def blue_pixels(target):
    """The x and y of the pixels of the first body, and of whatever else is as blue."""
    pixels = np.array(Image.open(io.BytesIO(target)).convert("RGB"), int)
    return np.argwhere(pixels[..., 2] - pixels[..., 0] > 60)[:, ::-1]


def picture(page):
    """The blue pixels of the scene, and its width."""
    box = page.locator("canvas").first.bounding_box()
    return blue_pixels(page.screenshot(clip=box | {"width": box["width"] - 8})), box["width"]


def extent(page):
    """Of the blue pixels. There are none until the scene is drawn."""
    found = picture(page)[0]
    return np.ptp(found, axis=0).max() if len(found) else 0


def body(page, near=None):
    found = picture(page)[0]
    middle = found.mean(axis=0) if len(found) > 20 else None
    return middle if middle is None or near is None or near(*middle) else None


def test_a_replay_plays_with_no_network_and_shows_the_simulated_time(browser, tmp_path):
    model = hn.load("pendulum")
    model.name = HOSTILE
    hn.animate(model, tmp_path / "run.html", methods=["dop853", "rk4:none:dt=0.01"], until=10, speed=2)
    with new_page(browser, {"width": 500, "height": 600}) as page:
        page.context.set_offline(True)
        page.goto((tmp_path / "run.html").as_uri())
        page.get_by_text(re.compile(r"^t = [1-9]")).wait_for()
        assert page.title().startswith(HOSTILE)

        def bobs_at(played, simulated):
            """While it plays, the player may write over what is typed, so a try may find nothing."""
            page.get_by_role("textbox").first.fill(played)
            page.wait_for_timeout(500)
            if not page.get_by_text(f"t = {simulated} s").is_visible():
                return []
            found = picture(page)[0][:, 0]
            return [side.mean() for side in (found[found < 250], found[found > 250]) if len(side) > 10]

        # Half a period of 7.3 s apart, each bob is at one end of its swing, and then at the other.
        right = wait_for(lambda: bobs if len(bobs := bobs_at("0", "0.00")) == 2 and bobs[1] > 400 else None)
        left = wait_for(lambda: bobs if len(bobs := bobs_at("1.8", "3.60")) == 2 and bobs[0] < 100 else None)
        assert left[0] + right[1] == pytest.approx(500, abs=15)


def test_a_narrow_window_frames_all_and_the_settings_outlast_a_change_of_method(page):
    settings = {"stabilize": "baumgarte", "options": {"alpha": 7}}
    model = hn.load("pendulum")
    page.set_viewport_size({"width": 600, "height": 560})
    with hn.live(model, port=0, browser=False, **settings) as view:
        own = Session(view, page, None)
        own.pause()
        own.press("Reset")
        # The bob starts at the right end of its swing.
        wait_for(lambda: body(page, lambda x, _: 0.7 < x / picture(page)[1] < 0.95))
        own.choose("Method", "xpbd")
        page.get_by_text("xpbd doesn't take stabilize = baumgarte").wait_for()
        own.choose("Method", "rk4")
        page.get_by_text("rk4, dt 0.001, stabilize baumgarte").wait_for()
        assert own.sim._settings.options == {"alpha": 7}


def test_a_bob_can_be_dragged_and_let_go(live):
    live.open(hn.load("pendulum", {"theta0": 0, "g": 9.81}))
    live.press("Play")
    x, y = wait_for(lambda: body(live.page, lambda x, _: abs(x - picture(live.page)[1] / 2) < 10))
    live.page.mouse.move(x, y)
    live.page.mouse.down()
    live.page.mouse.move(x + 150, y - 30, steps=3)
    wait_for(lambda: body(live.page, lambda now, _: now > x + 80))
    assert live.view._player._past["bob.x"][-1] > 0.15
    live.page.mouse.up()
    wait_for(lambda: live.view._player._past["bob.x"][-1] < -0.1)
    live.pause()
    assert live.sim["rod.length"] == pytest.approx(1, abs=1e-6)


def test_a_column_that_is_chosen_shows_its_past(live):
    live.open(hn.load("pendulum"))
    live.press("Play")
    wait_for(lambda: live.sim.t > 1)
    live.pause()
    live.choose("Column", "bob.ay")
    chart = live.page.locator(".uplot", has_text="bob.ay").locator("canvas")
    curve = wait_for(lambda: found if len(found := blue_pixels(chart.screenshot())) > 100 else None)
    assert np.ptp(curve[:, 0]) > 0.6 * chart.bounding_box()["width"]
    times, values = live.view._player.curves("bob.ay")
    assert (times[0], values[0]) == pytest.approx((0, -(np.sin(1.5) ** 2)))


def test_a_parameter_is_taken_as_typed_or_refused_with_the_reason(live):
    model = hn.load("pendulum")
    model.name = HOSTILE
    model.add_parameter(HOSTILE, 1)
    live.open(model)
    assert live.page.get_by_text(HOSTILE).count()
    slider = live.page.get_by_role("slider").nth(1)
    slider.press("Home")
    wait_for(lambda: live.field("L").input_value() == "0.1")
    live.type("L", "2.50001e1")
    wait_for(lambda: slider.get_attribute("aria-valuenow") == "25.0001")
    live.type("L", "-2")
    live.notices("joints.rod.length: is -2").wait_for()
    wait_for(lambda: live.field("L").input_value() == "25.0001")
    assert live.sim["rod.length"] == pytest.approx(25.0001, abs=1e-8)


def test_a_mistake_in_the_file_stays_in_sight_until_it_is_mended(live):
    live.open(hn.load("pendulum"))
    live.page.locator(".uplot").last.scroll_into_view_if_needed()
    text = live.file.read_text("utf-8")
    live.file.write_text(text.replace("mass = 1.0", "mass = -1.0"), "utf-8")
    notice = live.notices("particles.bob.mass: is -1")
    wait_for(lambda: 0 <= notice.bounding_box()["x"] < 100 and 0 <= notice.bounding_box()["y"] < 300)
    assert live.field("Speed").bounding_box()["y"] < 0

    live.press("Step")
    wait_for(lambda: live.sim.t > 0)
    live.press("Reset")
    live.page.get_by_text("t = 0.00 s").wait_for()
    live.choose("Method", "rk4")
    live.page.get_by_text("rk4, dt 0.001").wait_for()
    assert notice.is_visible() and list(live.view._messages.problems) == ["file"]
    live.open(text.replace("L = 1.0", "L = 3.0"))
    assert live.sim["rod.length"] == pytest.approx(3)
    live.choose("Method", "auto")
    live.page.get_by_text("dop853, tol").wait_for()


def test_a_paused_drag_stops_at_a_limit_and_a_refused_method_is_not_listed(live):
    live.open(rod_pendulum(limits=[-0.3, 0.3], friction=100))
    x, y = wait_for(lambda: body(live.page) if extent(live.page) > 100 else None)
    live.page.mouse.move(x, y)
    live.page.mouse.down()
    live.page.mouse.move(x - 60, y + 200, steps=3)
    wait_for(lambda: body(live.page, lambda _, now: now > y + 10))
    time.sleep(0.3)
    live.page.mouse.up()
    wait_for(lambda: live.view._player.hand is None)
    assert live.sim["pivot.position"] == pytest.approx(-0.3, abs=1e-8)

    live.choose("Method", "rk4")
    live.notices("rk4").wait_for()
    wait_for(lambda: live.field("Method").input_value() == "auto")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (four_bar((0, 1), (1, 0.5), motion="t"), "past its travel"),
        # The frames' lengths decide whether it stands still or fails.
        (rod_pendulum(motion="t", limits=[-1, 0.1]), re.compile("all but stands still|a motion drives it into a stop")),
    ],
    ids=["a loop that locks", "a limit in the way"],
)
def test_a_jam_is_told_and_the_controls_still_work(live, model, message):
    live.open(model)
    live.press("Play")
    live.notices(message).wait_for()
    live.pause()
    live.press("Reset")
    live.notices().wait_for(state="detached")
    live.press("Step")
    wait_for(lambda: 0 < live.sim.t < 0.05)


ROBOT = """<robot name="arm"><link name="base"/><gazebo/>
<link name="arm"><inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="5" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="hinge" type="continuous"><parent link="base"/><child link="arm"/></joint></robot>"""


def test_the_warnings_of_an_import_are_shown_with_forces(live, cli, monkeypatch):
    (robot := live.file.with_name("arm.urdf")).write_text(ROBOT, "utf-8")
    live.open('include = "arm.urdf"')
    for warning in ("<gazebo>", "no real body has one moment"):
        live.page.get_by_text(warning).wait_for()

    def wait(view):
        print("waiting", file=sys.stderr)
        view.close()

    monkeypatch.setattr(type(live.view), "wait", wait)
    said = cli("view", robot, "--forces", "--no-browser", "--port", 0)[2]
    assert said.count("<gazebo>") == 1 and said.index("<gazebo>") < said.index("waiting")


def test_the_view_listens_on_the_loopback_only():
    with hn.live("pendulum", port=0, browser=False) as view:
        assert view._server.get_host() == "127.0.0.1"
        socket.create_connection(("127.0.0.1", int(view.url.rpartition(":")[2]))).close()
