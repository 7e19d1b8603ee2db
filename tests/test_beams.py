"""Beams in motion, and beams as part of a model."""

import numpy as np
import pytest
from beam_models import RUBBER, STEEL, circle, held_beam, point_of, rectangle, soft_pendulum
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import holonom as hn
from holonom.assembly.model import assemble_model
from holonom.view.motion import StateReader
from holonom.view.playing import Player
from holonom.view.scene import Scene
from holonom.view.sources import of_modes

FIXED_STEP = {"dt": 2e-3, "every": 0.1}
TIP = ["rod.end.x", "rod.end.y"]


@pytest.fixture(scope="module")
def helix():
    turn = np.linspace(0, 3, 8) ** 1.1
    points = np.c_[np.cos(turn), np.sin(turn), 0.3 * turn]
    return assemble_model(held_beam(None, None, points=points, section=rectangle(0.02, 0.05), damping=0.1, **STEEL))


@settings(max_examples=8)
@given(st.integers(0, 2**32 - 1))
def test_a_rigid_motion_makes_no_strain_and_is_not_damped(helix, seed):
    rng, layout, y = np.random.default_rng(seed), helix.cartesian.layout, helix.start.copy()
    turn, shift, velocity, spin = Rotation.from_rotvec(3 * rng.normal(size=3)), *rng.normal(size=(3, 3))
    poses, speeds = y[layout.state.positions].reshape(-1, 7), y[layout.state.speeds].reshape(-1, 6)
    attitudes = turn * Rotation.from_quat(poses[:, 3:], scalar_first=True)
    poses[:, :3] = turn.apply(poses[:, :3]) + shift
    poses[:, 3:] = attitudes.as_quat(scalar_first=True) * rng.choice([-1, 1], (len(poses), 1))
    speeds[:] = np.c_[velocity + np.cross(spin, poses[:, :3]), attitudes.inv().apply(spin)]
    stress, energy = helix.read(["rod.stress", "energy.potential"], y)
    assert stress < 1e-13 * 210e9
    assert energy < 1e-15


def test_the_forces_are_the_slopes_of_the_energy(helix):
    rng, manifold, equations = np.random.default_rng(0), helix.manifold, helix.cartesian
    y = manifold.moved(helix.start, 0.03 * rng.normal(size=equations.velocities))
    move = 1e-6 * rng.normal(size=equations.velocities)
    above, below = (helix.read(["energy.potential"], manifold.moved(y, way * move))[0] for way in (1, -1))
    manifold.run(equations.accelerations(), y)
    nodes = helix.mechanism.nodes[:-1]
    masses = np.concatenate([[*[node.mass] * 3, *np.diag(node.inertia)] for node in nodes])
    assert (masses * manifold.on_speeds) @ move == pytest.approx((below - above) / 2, rel=1e-7)


def test_the_nodes_have_the_mass_and_the_inertia_of_the_rod():
    model = held_beam([2, 0], "revolute", elements=3, section=circle(0.1), **STEEL)
    model.set("root.velocity", 3)
    model.set("root.position", 1)
    start = assemble_model(model)
    kinetic, momentum, stress, x = start.read(["energy.kinetic", "momentum.y", "rod.stress", "rod.end.x"], start.start)
    mass = 7850 * np.pi * 0.01 * 2
    assert kinetic == pytest.approx(mass * (4 / 3 + 0.01 / 4) * 9 / 2)
    assert (momentum, x) == pytest.approx((mass * 3 * np.cos(1), 2 * np.cos(1)))
    assert stress < 1e-2


def test_a_flexible_pendulum_follows_exudyn_and_verify_sees_the_mesh():
    """The tip at 0.5, 1 and 1.5 s, of Exudyn's ANCF cable with 128 elements."""
    right = np.array([[-0.19257, -0.95204], [-0.89636, 0.10721], [0.48391, -0.66218]])
    run = hn.simulate(soft_pendulum(16), 1.5, dt=1e-3, every=0.5)
    assert run.summary.method == "generalized-alpha"
    assert_allclose(point_of(run, "rod.end").T[1:], right, atol=5e-4)
    assert_allclose(run["rod.end.x"], run["rod.16.x"], rtol=0)
    assert_allclose(run["rod.stress"], np.max([run[f"rod.{i}.stress"] for i in range(16)], axis=0))

    coarse = hn.simulate(soft_pendulum(8), 1, tol=1e-3, every=0.5, columns=[*TIP, "rod.3.moment_z"], verify=True)
    assert (coarse.summary.method, coarse.summary.reason) == ("radau", "beams are stiff")
    assert "twice the elements" in str(coarse.verification)
    error = np.abs(point_of(coarse, "rod.end").T[1:] - right[:2]).max()
    assert 0.7 * error < max(coarse.verification.errors[name] for name in TIP) < 1.3 * error
    assert coarse.verification.errors["rod.3.moment_z"] < 0.1 * np.abs(coarse["rod.3.moment_z"]).max()


def test_verify_starts_the_finer_mesh_at_the_same_pose():
    model = held_beam([1, 0], gravity=[0, -0.2], elements=8, section=circle(0.0025), **RUBBER)
    pose = hn.equilibrium(model)
    run = hn.simulate(model, 0.5, start=pose, columns=TIP, verify=True, **FIXED_STEP)
    assert_allclose(run["rod.end.y"], pose["rod.end.y"], atol=1e-9)
    assert max(run.verification.errors.values()) < 1e-4 * abs(pose["rod.end.y"])


def slider_crank(elements):
    model = hn.Model(dimensions=2)
    model.add_body("crank", mass=0.1, inertia=1e-3)
    model.add_body("slider", mass=0.035, inertia=1e-5, position=[0.45, 0])
    steel = {"young": 200e9, "poisson": 0.3, "density": 7870, "section": circle(0.003), "damping": 1e-4}
    model.add_beam("rod", start=[0.15, 0], end=[0.45, 0], elements=elements, **steel)
    model.add_joint("drive", "revolute", between=["ground", "crank"], at=[0, 0], motion="150 * t - 3 * tanh(50 * t)")
    model.add_joint("pin", "revolute", between=["crank", "rod.start"], at=[0.15, 0])
    model.add_joint("wrist", "revolute", between=["slider", "rod.end"], at=[0.45, 0])
    model.add_joint("guide", "prismatic", between=["ground", "slider"], at=[0.45, 0], axis=[1, 0])
    return model


def test_a_connecting_rod_bows_as_exudyns_does_and_its_damping_is_in_the_balance():
    run = hn.simulate(slider_crank(12), 0.1, every=0.01)
    start, middle, end = (run[f"rod.{node}.x"] + 1j * run[f"rod.{node}.y"] for node in ("start", 6, "end"))
    bow = [0, -0.6391, 0.9303, 1.2724, 0.2092, -1.1415, -1.5384, 3.1226, 0.5868, -0.7558, -3.0960]
    assert_allclose(1e3 * ((middle - start) / (end - start)).imag * abs(end - start), bow, atol=0.01)
    assert run.summary.damper_work < -1e-2
    assert run.summary.energy_error < 1e-5 * run.summary.energy_scale


def test_size_takes_a_slow_flexible_rod_as_a_rigid_one():
    flexible = slider_crank(4)
    rigid = flexible.copy()
    rigid.remove("rod")
    mass = 7870 * np.pi * 0.003**2 * 0.3
    rigid.add_body("link", mass=mass, inertia=mass * 0.3**2 / 12, position=[0.3, 0])
    rigid.set("pin.between", ["crank", "link"])
    rigid.set("wrist.between", ["slider", "link"])
    found, right = (hn.size(model, speed=5, every=0.05) for model in (flexible, rigid))
    for column in ("motor.torque", "pin.load", "shaking.force"):
        assert_allclose(found[column][1:], right[column][1:], atol=2e-3 * right.peak_of(column))


def test_a_spun_up_beam_lags_and_then_stretches():
    """Kane, Ryan and Banerjee's beam. The lag is Exudyn's, and the stretch is ρA ω² L³ / 3 EA."""
    keys = {"axial": 2.8e7, "shear": 1e7, "bending": 1.4e4, "mass_per_length": 1.2, "inertia_per_length": 6e-4}
    model = held_beam([10, 0], "revolute", elements=10, **keys)
    ramp = "0.4 * (min(t, 15)^2 / 2 + (7.5 / pi)^2 * (cos(pi * min(t, 15) / 7.5) - 1))"
    model.set("root.motion", f"{ramp} + 6 * max(t - 15, 0)")
    run = hn.simulate(model, 17, every=0.01, columns=[*TIP, "root.position"])
    tip = (run["rod.end.x"] + 1j * run["rod.end.y"]) * np.exp(-1j * run["root.position"])
    assert tip.imag.min() == pytest.approx(-0.57385, abs=5e-4)
    assert np.mean(tip.real[run["t"] > 15]) - 10 == pytest.approx(1.2 * 36e3 / (3 * 2.8e7), abs=2e-6)


def test_a_simulator_starts_implicit_moves_a_beam_whole_and_resumes():
    sim = hn.Simulator(soft_pendulum(8), dt=2e-3)
    sim["root.position"] = -1.0
    assert (sim["rod.end.x"], sim["rod.stress"]) == pytest.approx((np.cos(1), 0), abs=1e-5)
    sim.advance(0.2)
    snapshot = sim.snapshot()
    sim.advance(0.2)
    twin = hn.Simulator(soft_pendulum(8), dt=2e-3)
    twin.restore(snapshot)
    twin.advance(0.2)
    assert twin["rod.end.y"] == sim["rod.end.y"] != pytest.approx(-np.sin(1), abs=0.01)


def test_an_element_that_bends_too_far_asks_for_more():
    model = held_beam([1, 0], gravity=[0, -9.81], elements=3, section=circle(0.0025), **RUBBER)
    with pytest.warns(hn.HolonomWarning, match=r"beams\.rod: one element bends.*more elements"):
        hn.simulate(model, 0.6, columns=TIP, **FIXED_STEP)
    sim = hn.Simulator(model, dt=2e-3)
    with pytest.warns(hn.HolonomWarning, match="more elements"):
        sim.advance(0.5)
    sim.advance(0.1)  # it is told once
    with pytest.warns(hn.HolonomWarning, match="more elements"):
        player = Player(model, {"dt": 2e-3})
        while player.sim.t < 0.6:
            player.advance(0.1)
    assert sum("more elements" in note for note in player.notes) == 1
    before = player.state.copy()
    player.grab(np.array([2]), np.zeros(3))
    player.hand.target = np.ones(3)
    player.pose()
    assert (player.state == before).all() and "while it is paused" in player.notes[-1]


def test_a_sweep_varies_the_elements_and_an_event_reads_the_stress():
    found = hn.sweep(soft_pendulum(8), {"rod.elements": [8, 16]}, until=0.5, columns=TIP, **FIXED_STEP)
    for row, elements in enumerate((8, 16)):
        alone = hn.simulate(soft_pendulum(elements), 0.5, columns=TIP, **FIXED_STEP)
        assert_allclose(found["rod.end.y"][row], alone["rod.end.y"], rtol=0)
    model = soft_pendulum(8)
    model.add_event("yields", when="rod.stress - 2e5", stop=True)
    assert hn.simulate(model, 1, columns=["rod.stress"], **FIXED_STEP)["rod.stress"][-1] == pytest.approx(2e5)


def test_a_fit_finds_youngs_modulus():
    model = held_beam([0.3, 0], gravity=[0, -9.81], elements=4, section=circle(0.0025), damping=2e-3, **RUBBER)
    run = hn.simulate(model, 0.2, every=0.01, columns=["rod.end.y"])
    model.set("rod.young", 1.3e8)
    with pytest.warns(hn.HolonomWarning, match="central differences"):
        found = hn.fit(model, {"t": run["t"], "rod.end.y": run["rod.end.y"]}, ["rod.young"])
    assert found.values["rod.young"] == pytest.approx(1e8, rel=1e-5)


def test_a_beam_is_saved_as_written_and_placed_by_an_assembly(tmp_path):
    model = hn.Model(parameters={"w": "20 mm"})
    model.add_beam("rod", start=[0, 0, 0], end=[1, 0, 0], elements=2, section=rectangle("w", "10 mm"), **STEEL)
    model.add_beam("arc", points=[[0, 1, 0], [1, 1.2, 0], [2, 1, 0]], section=circle(0.01), **RUBBER)
    model.set("rod.young", "70 GPa")
    model.set("rod.section.height", "w / 4")
    hn.save(model, tmp_path / "part.toml")
    again = hn.load(tmp_path / "part.toml")
    assert again.beams == model.beams
    assert list(again.bodies) == ["rod.0", "rod.1", "rod.2", "arc.0", "arc.1", "arc.2"]
    outer = hn.Model()
    outer.add_assembly("a", file=tmp_path / "part.toml", position=[0, 0, 5], rpy=[0.3, 0, np.pi / 2])
    placed = assemble_model(outer)
    found = placed.read(["a.rod.end.y", "a.rod.end.z", "a.rod.1.roll", "a.arc.end.y", "a.arc.1.roll"], placed.start)
    assert_allclose(found, [1, 5, 0.3, 2, 0.3])
    with pytest.raises(hn.InputError, match=r"beams\.rod\.young"):
        hn.load(tmp_path / "part.toml", {"rod.young": "70 kg"})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"young": None}, "lacks young"),
        (dict.fromkeys(["young", "poisson", "density", "section"]), "lacks young, poisson, density, section"),
        ({"axial": 1}, "has both young, poisson, density, section and axial"),
        ({**dict.fromkeys(["young", "poisson", "density", "section"]), "axial": 1}, "lacks shear, bending, torsion"),
        ({"section": circle(0)}, "section.radius: is 0"),
        ({"section": {"type": "tube", "radius": 1}}, "a tube needs wall"),
        ({"section": {"type": "tube", "radius": 1, "wall": 2}}, "section.wall: is thicker"),
        ({"section": {"type": "circle", "radius": 1, "width": 1}}, "section.width: a circle has no width"),
        ({"section": {"type": "cirle"}}, 'Did you mean "circle"'),
        ({"section": 3}, "rod.section"),
        ({"poisson": 0.7}, "poisson: is 0.7"),
        ({"elements": 2.5}, "elements: is 2.5"),
        ({"elements": 0}, "elements: is 0"),
        ({"elements": 1e9}, "elements: is 1e"),
        ({"end": [0, 0, 0]}, "end: is the same point"),
        ({"end": None}, "end is missing"),
        ({"up": [-2, 0, 0]}, "up: lies along the beam"),
        ({"points": [[0, 0, 0], [1, 0, 0]]}, "has both points and start"),
        ({"start": None, "end": None, "points": [[0, 0, 0], [1, 0, 0], [1, 0, 0]]}, "points: those of nodes 1 and 2"),
        ({"start": None, "end": None, "points": [[0, 0, 0], [1, 0, 0], [0, 0, 0]]}, "points: it turns by 180°"),
        ({"start": None, "end": None, "points": [[0, 0, 0]]}, "points: needs at least two"),
    ],
)
def test_a_mistake_names_its_key(changes, message):
    with pytest.raises(hn.InputError, match=r"beams\.rod") as raised:
        model = hn.Model()
        model.add_beam("rod", **{"start": [0, 0, 0], "end": [1, 0, 0], "section": circle(0.1), **STEEL, **changes})
        assemble_model(model)
    assert message in str(raised.value)


def test_names_of_nodes_are_checked_and_kinematics_refuses_a_beam():
    for add, message in (
        (lambda model: model.add_probe("tip", on="rod.9"), "is no node of the beam"),
        (lambda model: model.add_probe("tip", on="rod"), "is no node of the beam"),
        (lambda model: model.add_particle("rod.3", mass=1), "taken by a node"),
        (lambda model: model.add_joint("tie", "fixed", between=["rod.end", "rod.8"]), "to itself"),
    ):
        add(model := soft_pendulum(8))
        with pytest.raises(hn.InputError, match=message):
            assemble_model(model)
    with pytest.raises(hn.InputError, match=r"beams\.rod: kinematics"):
        hn.inverse_kinematics(soft_pendulum(2), {"rod.end.y": 0.5})


def test_a_beam_is_drawn_with_its_section_and_coloured_by_its_stress():
    model = held_beam([1, 0, 0], gravity=[0, -3, -9.81], elements=4, section=rectangle(0.1, 0.04), **STEEL)
    pose = hn.equilibrium(model)
    frame = StateReader(assemble_model(model)).frame(pose._start[1])
    scene = Scene(model, [frame])
    (drawn,) = scene.beams.place(frame)
    assert_allclose(drawn.scales[:, 1:], [[0.1, 0.04]] * 64)
    assert drawn.scales[:, 0].sum() == pytest.approx(1, rel=1e-3)
    assert scene.beams.scale == f"{pose['rod.stress'] / 1e6:.3g} MPa"
    assert (drawn.colors[0].argmax(), drawn.colors[-1].argmax()) == (0, 2)  # red at the root, and blue at the tip
    for motion in of_modes(hn.linearize(model, about=pose, modes=2))[1]:
        assert (np.diff(motion.frames[0].stresses) < 0).all()
