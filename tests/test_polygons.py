"""Polygons and splines: mass, gaps against Shapely, cams and pins against closed forms, and faulty outlines."""

import numpy as np
import pytest
import shapely
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline

import holonom as hn

G = 9.81
ELL = [[0, 0], [0.3, 0], [0.3, 0.1], [0.1, 0.1], [0.1, 0.25], [0, 0.25]]
WINDOW = [[0.02, 0.02], [0.08, 0.02], [0.05, 0.2]]
STEPPED = {"method": "moreau-jean", "dt": 2e-4, "options": {"anticipate": 1}}


def ring(radius, count=360, center=(0, 0)):
    angle = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([np.cos(angle), np.sin(angle)]) * np.reshape(radius(angle), (-1, 1)) + center


CLOVER = ring(lambda angle: 0.15 + 0.05 * np.cos(3 * angle), 18)


def spline(points, count=20_000):
    closed = np.vstack([points, points[:1]])
    chords = np.r_[0, np.cumsum(np.linalg.norm(np.diff(closed, axis=0), axis=1))]
    return CubicSpline(chords, closed, bc_type="periodic")(np.linspace(0, chords[-1], count, endpoint=False))


def plate(**keys):
    model = hn.Model(dimensions=2)
    model.add_body("plate", density=2, shape={"type": "polygon", **keys}, velocity=[0, 1], angular_velocity=1)
    return model


def mass_properties(model):
    from holonom.equations.mechanism import Mechanism
    from holonom.model.validation import validate

    validate(model)
    node = Mechanism(model).nodes[0]
    return [node.mass, *node.center[:2], node.inertia[2][2]]


def by_triangles(*chains):
    """Of density 2, within the first chain and outside the others."""
    total = np.zeros(4)
    for k, a in enumerate(map(np.array, chains)):
        b = np.roll(a, -1, axis=0)
        area = (a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]) / 2
        own = np.r_[area.sum(), area @ (a + b) / 3, area @ (a * a + a * b + b * b).sum(axis=1) / 6]
        total += (-2 if k else 2) * np.sign(own[0]) * own
    center = total[1:3] / total[0]
    return [total[0], *center, total[3] - total[0] * center @ center]


@pytest.mark.parametrize("way", [1, -1])
def test_mass_of_outlines_that_wind_either_way(way):
    closed = [*ELL, ELL[0]][::way]
    assert mass_properties(plate(points=closed, holes=[WINDOW])) == pytest.approx(by_triangles(ELL, WINDOW), rel=1e-12)
    hole = ring(lambda _: 0.03, 5, (0.05, 0.01))
    found = mass_properties(plate(points=CLOVER[::way] / 2, holes=[hole / 2], smooth=True, scale=2))
    assert found == pytest.approx(by_triangles(spline(CLOVER), spline(hole)), rel=1e-6)


def test_points_may_use_parameters():
    model = plate(points=[[0, 0], ["width", 0], [0.2, 0.2], [0, 0.1]], smooth=True)
    model.add_parameter("width", 0.3)
    slope = hn.sensitivity(model, "width", 0.01, columns=["energy.kinetic"])["energy.kinetic", "width"][0]
    energies = []
    for width in (0.3001, 0.2999):
        mass, x, y, inertia = by_triangles(spline(np.array([[0, 0], [width, 0], [0.2, 0.2], [0, 0.1]])))
        energies.append(mass * (y**2 + (1 + x) ** 2) / 2 + inertia / 2)
    assert slope == pytest.approx((energies[0] - energies[1]) / 2e-4, rel=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "0,0\n0.3,0\n0.3,0.1\n0.1,0.1\n0.1,0.25\n0,0.25\n",
        '\ufeff"x [mm]";"y [mm]"\r\n0;0\r\n300,0;0\r\n300;100\r\n100;100\r\n100;250\r\n0;250\r\n0;0\r\n;\r\n',
        "# from CAD\nX\tY\tZ\ncm\tcm\tcm\n0\t0\t0\n30\t0\t0\n30\t10\t0\n\n10\t10\t0\n10\t25\t0\n0\t25\t0",
        "sep=;\nx;y;remark\n0;0;checked\n0,3;0\n0,3;0,1;\n0,1;0,1;inner\n0,1;0,25\n−0;0,25\n",
        "y, x\n0, 0\n0, .3\n.1, .3\n.1, .1\n2.5e-1, .1\n.25, 0,\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_outline_file_reads_as_people_save_it(tmp_path, text, encoding):
    file = tmp_path / "ell.csv"
    file.write_bytes((text.lstrip("\ufeff") if encoding == "utf-16" else text).encode(encoding))
    hn.save(plate(file=str(file)), tmp_path / "ell.toml")
    assert mass_properties(hn.load(tmp_path / "ell.toml")) == pytest.approx(by_triangles(ELL), rel=1e-12)


@pytest.mark.parametrize("start", ["x,y\nNaN,0", "x,y\nabout 0,0", "\nn/a 0"])
def test_a_faulty_first_point_is_not_taken_for_headings(tmp_path, start):
    rest = "\n1,0\n1,1\n0,1\n"
    (tmp_path / "cam.csv").write_text(start + (rest if "," in start else rest.replace(",", " ")))
    with pytest.raises(hn.InputError, match=r"line 2.*is not a number"):
        hn.check(plate(file=str(tmp_path / "cam.csv")))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (
            {"points": [[0, 0], [1, 1], [1, 0], [0, 1]]},
            r"points: the outline crosses itself at \[0.5, 0.5\].*1 to 2.*3 to 4",
        ),
        ({"points": [[0, 0], [1, 0], [2, 0]]}, "encloses no area"),
        ({"points": [[4, 1], [1, 2], [4, 4], [4, 2], [3, 3]], "smooth": True}, "spline swings wide"),
        ({"points": ELL, "holes": [[[0.05, 0.05], [0.2, 0.2], [0.05, 0.2]]]}, "holes: hole 1 crosses the outline at"),
        ({"points": WINDOW, "holes": [ELL]}, "hole 1 lies outside"),
        ({"points": ELL, "holes": WINDOW}, "needs a list of outlines"),
        ({"points": [[0, 0, 0], [1, 0, 0], [0, 1, 0]]}, "point 1 has 3 entries"),
        ({"file": "missing.csv"}, "does not exist"),
        ({}, "needs points or file"),
    ],
)
def test_a_faulty_outline_is_named(keys, words):
    with pytest.raises(hn.InputError, match=f"bodies.plate.shape.*{words}"):
        hn.simulate(plate(**keys), 1)


SHAPES = {
    "ell": ({"type": "polygon", "points": ELL, "holes": [WINDOW]}, shapely.Polygon(ELL, [WINDOW]), 0),
    "clover": ({"type": "polygon", "points": CLOVER, "smooth": True}, shapely.Polygon(spline(CLOVER, 4000)), 0),
    "egg": ({"type": "polygon", "points": WINDOW, "smooth": True}, shapely.Polygon(spline(np.array(WINDOW), 4000)), 0),
    "wedge": ({"type": "polygon", "points": WINDOW[::-1]}, shapely.Polygon(WINDOW), 0),
    "box": ({"type": "box", "size": [0.2, 0.06]}, shapely.box(-0.1, -0.03, 0.1, 0.03), 0),
    "disc": ({"type": "sphere", "radius": 0.02}, shapely.Point(0, 0), 0.02),
    "capsule": ({"type": "capsule", "radius": 0.02, "length": 0.2}, shapely.LineString([(-0.1, 0), (0.1, 0)]), 0.02),
}


def test_gaps_agree_with_shapely_in_random_poses():
    model = hn.Model(dimensions=2)
    model.add_plane("floor", normal=[0, 1], point=[0, -0.3])
    for name, (shape, _, _) in SHAPES.items():
        model.add_body(name, mass=1, inertia=1, shape=shape)
    pairs = [(a, b) for k, a in enumerate(list(SHAPES)[:4]) for b in [*list(SHAPES)[k + 1 :], "floor"]]
    model.set_contact(pairs=[{"name": f"{a} {b}", "between": [a, b], "collide": False} for a, b in pairs])
    sim = hn.Simulator(model, dt=1e-6, method="moreau-jean", coordinates="cartesian")
    rng = np.random.default_rng(1)
    for _ in range(40):
        poses = rng.uniform(-1, 1, (len(SHAPES), 3)) * [0.3, 0.3, np.pi]
        sim.q = poses.ravel()
        placed = {}
        for (name, (_, figure, _)), (x, y, angle) in zip(SHAPES.items(), poses, strict=True):
            turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            placed[name] = shapely.transform(figure, lambda points: points @ turn + [x, y])  # noqa: B023
        for a, b in pairs:
            gap = sim[f"{a} {b}.gap"]
            if b == "floor":
                assert gap == pytest.approx(placed[a].bounds[1] + 0.3, abs=2e-6), (a, b)
            elif distance := placed[a].distance(placed[b]):
                assert gap == pytest.approx(distance - SHAPES[b][2], abs=2e-6), (a, b)
            else:
                assert gap < 2e-6, (a, b)


def cam_and_follower(follower, speed):
    """A circle of radius 30 mm, 10 mm off its shaft, under a follower on a spring."""
    model = hn.Model(dimensions=2, parameters={"speed": speed})
    cam = {"type": "polygon", "smooth": True, "points": ring(lambda _: 0.03, center=(0, -0.01))}
    model.add_body("cam", mass=1, inertia=1e-3, shape=cam)
    model.add_body("tappet", mass=0.5, shape=follower, position=[0, 0.03])
    model.add_joint("shaft", type="revolute", between=["ground", "cam"], motion="speed * t")
    model.add_joint(
        "guide", type="prismatic", between=["ground", "tappet"], axis=[0, 1], stiffness=2000, rest_position=-0.005
    )
    model.set_contact(pairs=[{"name": "nose", "between": ["cam", "tappet"]}])
    return model


def test_a_flat_follower_keeps_to_its_cam_until_it_jumps():
    model = cam_and_follower({"type": "box", "size": [0.08, 0.02]}, 99)
    result = hn.simulate(model, 0.07)
    turn = 99 * result["t"]
    normal = 0.005 * 99**2 * np.cos(turn) + 2000 * (0.015 - 0.01 * np.cos(turn))
    assert result["guide.position"] == pytest.approx(0.01 * (1 - np.cos(turn)), abs=1e-7)
    assert result["nose.normal"] == pytest.approx(normal, abs=0.02)
    assert result["shaft.effort"] == pytest.approx(normal * 0.01 * np.sin(turn), abs=2e-4)
    model.set("speed", 110)
    lift_off = hn.simulate(model, 0.04).contact_events["t"][0]
    assert lift_off == pytest.approx(np.arccos(-30 / (0.01 * (0.5 * 110**2 - 2000))) / 110, abs=1e-4)


@pytest.mark.parametrize(("settings", "error"), [({}, 1e-7), (STEPPED, 2e-5)])
def test_a_smooth_roller_follows_its_cam(settings, error):
    roller = {"type": "polygon", "smooth": True, "points": ring(lambda _: 0.01, 100)}
    result = hn.simulate(cam_and_follower(roller, 40), 0.16, **settings)
    turn = 40 * result["t"]
    assert result["tappet.y"] == pytest.approx(
        np.sqrt(0.04**2 - (0.01 * np.sin(turn)) ** 2) - 0.01 * np.cos(turn), abs=error
    )


def test_a_sharp_corner_that_sinks_in_at_a_slant_is_felt():
    """The plate also rests on its other corner, which is less deep."""
    model = hn.Model(dimensions=2)
    model.add_body("base", mass=1, shape={"type": "box", "size": [1, 0.2]}, position=[0, -0.1])
    sliver = {"type": "polygon", "points": [[0, -2e-4], [0.2, -1e-4], [0.2, 0.02]]}
    model.add_body("sliver", mass=1, shape=sliver)
    model.set_contact(stiffness=1e6, exponent=1, pairs=[{"name": "rest", "between": ["base", "sliver"]}])
    sim = hn.Simulator(model)
    assert [sim["rest.gap"], sim["rest.normal"]] == pytest.approx([-2e-4, 200])


def test_a_pin_rolls_in_its_hole():
    model = hn.Model(dimensions=2, gravity=[0, -G])
    bush = {"type": "polygon", "smooth": True, "points": ring(lambda _: 0.03), "holes": [ring(lambda _: 0.02)]}
    model.add_body("bush", mass=1, shape=bush)
    model.add_body("pin", mass=0.2, shape={"type": "sphere", "radius": 0.018}, position=[0.001, 0])
    model.add_joint("seat", type="fixed", between=["ground", "bush"])
    model.set_contact(friction=0.8)
    result = hn.simulate(model, 0.1)
    t, play, first = result["t"], 0.002, np.radians(30)
    lands = np.sqrt(2 * play * np.cos(first) / G)
    start = [first, -2 / 3 * G * lands * np.sin(first) / play]
    swing = solve_ivp(
        lambda _, y: (y[1], -2 * G * np.sin(y[0]) / (3 * play)), (lands, 0.1), start, "DOP853", t[t > lands], rtol=1e-11
    )
    assert result["pin.x"][t > lands] == pytest.approx(play * np.sin(swing.y[0]), abs=2e-7)


@pytest.mark.parametrize(("settings", "error"), [({}, 1e-7), (STEPPED, 2e-5)])
def test_flush_plates_stack_and_a_corner_settles_in_a_notch(settings, error):
    model = hn.Model(dimensions=2, gravity=[0, -G])
    model.add_plane("floor", normal=[0, 1])
    square = {"type": "polygon", "points": [[0, 0], [0.1, 0], [0.1, 0.1], [0, 0.1]]}
    notched = {
        "type": "polygon",
        "points": [[-0.2, 0], [0.2, 0], [0.2, 0.2], [0.1, 0.2], [0, 0.1], [-0.1, 0.2], [-0.2, 0.2]],
    }
    model.add_body("low", mass=1, shape=square, position=[1, 0])
    model.add_body("middle", mass=1, shape={"type": "box", "size": [0.1, 0.1]}, position=[1.05, 0.151])
    model.add_body("top", mass=1, shape=square, position=[1, 0.203])
    model.add_body("block", mass=5, shape=notched)
    model.add_body("diamond", mass=1, shape=square, position=[0.002, 0.11], angle=np.pi / 4)
    model.set_contact(friction=0.2, pairs=[{"name": "base", "between": ["floor", "low"]}])
    result = hn.simulate(model, 0.3, **settings)
    last = [result[name][-1] for name in ("top.x", "top.y", "top.angle", "diamond.y")]
    assert last == pytest.approx([1, 0.2, 0, 0.1], abs=error)
    assert result["base.normal"][-1] == pytest.approx(3 * G, rel=1e-3)
