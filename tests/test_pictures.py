"""Pictures and films, by what their pixels show."""

import re
import shutil

import numpy as np
import pytest
import trimesh
from mechanisms import G, add_hinge, add_rod, four_bar, plane_model, rod_pendulum
from PIL import Image

import holonom as hn
from holonom.assembly.model import assemble_model
from holonom.parts.shapes.convex import ConvexShape
from holonom.parts.shapes.kind import centred
from holonom.view import sources
from holonom.view.hand import Hand
from holonom.view.playing import Player


def pixels(file):
    return np.array(Image.open(file).convert("RGB"), int)


def blue(picture):
    return np.argwhere(picture[..., 2] - picture[..., 0] > 60)


def test_the_same_mechanism_looks_the_same_at_any_scale(tmp_path):
    pictures = []
    for size in (1e-6, 1, 1e3):
        hn.animate(hn.load("pendulum", {"L": size, "g": size}), tmp_path / "a.png", until=4, at=0, size=(200, 150))
        pictures.append(pixels(tmp_path / "a.png"))
    assert blue(pictures[1])[:, 1].mean() > 170
    assert all(np.abs(other - pictures[1]).mean() < 0.05 for other in pictures)


def test_a_gif_of_two_methods_and_an_mp4(cli, tmp_path):
    more = ["--until", 3, "--speed", 5, "--size", "120x90"]
    assert cli("view", "pendulum", "--methods", "rk4,xpbd", "--out", tmp_path / "a.gif", *more)[0] == 0
    film = Image.open(tmp_path / "a.gif")
    assert (film.size, film.n_frames) == ((240, 90), 16)
    first = blue(np.array(film.convert("RGB"), int))[:, 1].mean()
    film.seek(15)
    assert blue(np.array(film.convert("RGB"), int))[:, 1].mean() < first - 50
    status, _, said = cli("view", "pendulum", "--out", tmp_path / "a.mp4", *more)
    assert (
        (tmp_path / "a.mp4").read_bytes()[4:8] == b"ftyp"
        if shutil.which("ffmpeg")
        else status == 2 and "ffmpeg" in said
    )


def test_arrows_are_the_forces():
    model = plane_model()
    model.add_body("box", mass=2, shape={"type": "box", "size": [0.4, 0.2]}, position=[0, 0.1])
    model.add_plane("floor", normal=[0, 1])
    model.add_force("press", on="box", value=[0, "-3 - t"])
    arrows = sources.of_model(model, (), 5, True, {"until": 1})[0].frames[-1].arrows
    assert sorted(arrows[:, 1, 1]) == pytest.approx([-4, G + 2, G + 2], abs=1e-3)
    assert sorted(arrows[:, 0, 0]) == pytest.approx([-0.2, 0, 0.2], abs=1e-6)


def test_cloth_ropes_and_a_missing_mesh(tmp_path):
    model, side = hn.Model(gravity=[0, 0, -G]), np.linspace(0, 1, 8)
    model.add_grid("cloth", [[[x, y, 0] for y in side] for x in side], mass=0.01, stiffness=50, fixed=[(0, 0), (0, 7)])
    model.add_body("lamp", mass=1, inertia=0.01, position=[2, 0, 0], visual={"type": "mesh", "file": "none.stl"})
    model.add_joint("cord", "rope", between=["ground", "lamp"], points=[[3, 0, 0], [0, 0, 0]], max_length=2)
    with pytest.warns(hn.HolonomWarning, match="lamp is drawn without a mesh"):
        hn.animate(model, tmp_path / "a.png", until=0.05, dt=1e-3)
    picture = pixels(tmp_path / "a.png")
    assert len(blue(picture)) > 3000 and (picture[..., 0] - picture[..., 2] > 50).sum() > 50


class Spindle(ConvexShape):
    """Two cones, base to base, which drawing knows only by their support function."""

    name = "spindle"

    def solid(self, dimensions, value):
        return centred(1.0, (0.1, 0.1, 0.1))

    def support(self, direction, value):
        return [(0.0, 0.0, -1.0), (0.0, 0.0, 1.0), self.on_circle(direction, 0.25, 0.0)]


def test_a_shape_is_drawn_from_its_support_function(tmp_path):
    model = hn.Model(gravity=[0, 0, -G])
    model.add_body("top", mass=1, shape=Spindle(type="spindle"))
    hn.animate(model, tmp_path / "a.png", until=1e-3, size=(300, 300))
    seen = blue(pixels(tmp_path / "a.png"))
    height, width = np.ptp(seen, axis=0)
    assert (width / height, len(seen) / (width * height)) == pytest.approx((0.27, 0.5), abs=0.04)


def test_terrain_and_the_inside_of_an_open_mesh_are_drawn(tmp_path):
    ball = trimesh.creation.icosphere(2, 0.5)
    trimesh.Trimesh(ball.vertices, ball.faces[ball.triangles_center[:, 2] < 0]).export(tmp_path / "bowl.stl")
    model = hn.Model(gravity=[0, 0, -G])
    model.add_body("land", mass=1, shape={"type": "heightfield", "heights": [[0, 0], [0, 0.2]], "size": [2, 2]})
    model.add_joint("anchor", "fixed", between=["ground", "land"])
    bowl = {"type": "mesh", "file": str(tmp_path / "bowl.stl"), "color": [0, 0, 1]}
    model.add_body("bowl", mass=1, inertia=0.2, shape=bowl, position=[0, 0, 0.6])
    hn.animate(model, tmp_path / "a.png", until=1e-3, size=(300, 200))
    picture = pixels(tmp_path / "a.png")
    assert (picture[..., 1] - picture[..., 2] > 20).sum() > 5000
    seen = blue(picture)
    inside = seen[seen[:, 0] < seen[:, 0].min() + np.ptp(seen[:, 0]) / 4]
    assert picture[inside[:, 0], inside[:, 1], 2].mean() > 200


def test_modes_keep_the_loop_closed():
    model = hn.load("five-bar")
    _, motions = sources.of_modes(hn.linearize(model, about=hn.equilibrium(model)))
    tips = np.array([frame.world(np.array([2, 3]), np.array([[0.25, 0, 0]] * 2)) for frame in motions[1].frames])
    assert len(motions) == 2 and np.abs(tips[:, 0] - tips[:, 1]).max() < 1e-6 < 0.01 < np.ptp(tips[:, 0], axis=0).max()


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("paused", [False, True])
def test_a_hand_pulls_a_loop_without_opening_it(dimensions, paused):
    player = Player(four_bar((0, -1), (1, -1), dimensions), {})
    player.grab(np.array([1]), np.array([0.5, -1, 0]))
    player.hand.target = np.array([1.1, -0.8, 0])
    for _ in range(60):
        player.pose() if paused else player.advance(0.02)
    assert player.sim["coupler.x"] == pytest.approx(1.1, abs=0.05) and player.sim["drift.position"] < 1e-9


def led(model, node, point, targets, columns):
    """The columns after each target, for a hand that holds a point while time stands still."""
    assembled = assemble_model(model)
    y, hand = assembled.start, Hand(assembled, assembled.start, np.array([node]), np.array(point, float))
    for hand.target in targets:
        y = hand.moved(y, 0.0)
        yield assembled.read(columns, y)


def around(center, radius, angles):
    return [np.add(center, [radius * np.cos(angle), radius * np.sin(angle), 0]) for angle in angles]


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_paused_hand_moves_the_free_joints_while_one_is_at_its_limit(dimensions):
    model = rod_pendulum(dimensions, limits=[-0.3, 0.3])
    add_rod(model, "forearm", (1, 0), (2, 0))
    add_hinge(model, "elbow", ["rod", "forearm"], (1, 0))
    targets = around([np.cos(0.3), np.sin(0.3), 0], 1.3, np.linspace(1, 2.5, 20))
    pivot, elbow = np.array(list(led(model, 1, [2, 0, 0], targets, ["pivot.position", "elbow.position"]))).T
    assert pivot.max() < 0.3 + 1e-9 and pivot[-1] == pytest.approx(0.3) and elbow[-1] > 1.9


def test_a_paused_hand_winds_a_hinge_through_whole_turns():
    *_, (angle,) = led(
        rod_pendulum(3), 0, [1, 0, 0], around([0, 0, 0], 1, np.r_[np.linspace(0, 8, 35), [8] * 10]), ["pivot.position"]
    )
    assert angle == pytest.approx(8, abs=1e-3)


def test_a_paused_hand_leads_a_ball_along_its_taut_rope():
    model = plane_model()
    model.add_particle("ball", mass=2, position=[0.5, 0])
    model.add_joint("rope", "rope", between=["ground", "ball"], points=[[0, 0], [0, 0]], max_length=1)
    *_, last = led(model, 0, [0.5, 0, 0], around([0, 0, 0], 2, [0] * 5 + [1] * 25), ["ball.x", "ball.y"])
    assert last == pytest.approx([np.cos(1), np.sin(1)], abs=0.01) and np.hypot(*last) == pytest.approx(1, abs=1e-9)


def test_a_robot_in_contact_shows_its_weight_and_can_be_lifted():
    model = hn.load("trotting-robot", {"swing": 0, "lift": 0})
    player = Player(model, {})
    assert player.sim._system.equations.name == "joint"
    player.sim.advance(2)
    arrows = player.look("t", forces=True).arrows
    weight = sum(node.mass for node in player.assembled.mechanism.nodes) * np.linalg.norm(model.gravity)
    assert arrows[arrows[:, 0, 2] < 0.005, 1, 2].sum() == pytest.approx(weight, rel=0.02)
    trunk = player.look("t", forces=False).origins[0]
    player.grab(np.array([0]), trunk)
    player.hand.target = np.add(trunk, [0, 0, 0.3])
    for _ in range(40):
        player.advance(0.01)
    assert player.look("t", forces=False).origins[0, 2] == pytest.approx(trunk[2] + 0.3, abs=0.02)


@pytest.mark.parametrize(
    ("model", "settings", "sign"),
    [
        (four_bar((0, 1), (1, 0.5), motion="t"), {"method": "xpbd"}, "joints have come apart"),
    ],
    ids=["a loop"],
)
def test_a_jam_that_no_step_fails_on_is_seen(model, settings, sign):
    player = Player(model, settings)
    player.sim.advance(0.05)
    assert player.watch.trouble() is None
    player.sim.advance(1)
    assert sign in player.watch.trouble()


def test_notebooks_show_names_as_text_and_half_built_models():
    model = rod_pendulum()
    model.name = "<b>$\\bad{$"
    shown = hn.simulate(model, 0.1, every=0.01)._repr_html_() + model._repr_html_()
    assert re.findall(r"data:image/(\w+)", shown) == ["png", "gif", "png"] and "<b>" not in shown
    assert "no bodies or particles" in hn.Model()._repr_html_()
    assert "lacks rod.x" in hn.simulate(model, 0.1, columns=["tip.x"])._repr_html_()
