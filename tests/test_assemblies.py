"""Assemblies: against Lagrange's equations, and against the same file run alone."""

import numpy as np
import pytest
from mechanisms import DATA, Dice, G, assert_same_columns
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation
from test_docs import blocks
from test_kinds import KINDS, with_example

import holonom as hn
from holonom.assembly.model import assemble_model
from holonom.model.columns import all_columns, find_column, is_reaction
from holonom.model.varying import with_parameters
from holonom.system.poses import written_state

PENDULUM, CART = [text for text in blocks("docs/model.md", "toml") if "pivot" in text and "bob" in text][-2:]


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, name="model.toml"):
        (tmp_path / name).write_text(text, "utf-8")
        return hn.load(tmp_path / name)

    write_and_load(PENDULUM, "pendulum.toml")
    return write_and_load


def start_of(model, names):
    """In the pose as written, since the nearest closed one is found only roughly."""
    assembled = assemble_model(model)
    y, layout = assembled.start.copy(), assembled.cartesian.layout
    y[layout.state.positions] = written_state(assembled.mechanism, layout)[layout.state.positions]
    return dict(zip(names, assembled.read(names, y), strict=True))


def test_two_pendulums_on_a_cart_follow_lagranges_equations(load, tmp_path):
    model = load(CART)
    assert model.joints["rear.pivot"].damping == 0.1
    model.remove("tie")
    model.set("rear.pivot.damping", 0)
    model.set("front.m", 2)
    result = hn.simulate(model, 2, tol=1e-10, every=0.1)
    m, L = np.array([2, 1]), np.array([0.4, 1])

    def rates(_, state):
        angles, speeds = state[1:3], state[4:]
        mass = np.diag([6, *(1.1 * m * L**2)])
        mass[0, 1:] = mass[1:, 0] = m * L * np.cos(angles)
        return *state[3:], *np.linalg.solve(
            mass, [m * L @ (speeds**2 * np.sin(angles)), *(-G * m * L * np.sin(angles))]
        )

    x, front, rear = solve_ivp(rates, (0, 2), [0, 0.8, 0, 0, 0, 0], "DOP853", result["t"], rtol=1e-12, atol=1e-12).y[:3]
    found = [result["front.bob.x"], result["front.pivot.position"], result["rear.pivot.position"]]
    np.testing.assert_allclose(found, [x + 0.5 + 0.4 * np.sin(front), front - 0.8, rear], atol=1e-7)

    hn.save(model, tmp_path / "saved.toml")
    (tmp_path / "pendulum.toml").unlink()
    saved = hn.load(tmp_path / "saved.toml")
    assert_same_columns(hn.simulate(saved, 2, tol=1e-10, every=0.1), result, 1e-12)
    sim, other = hn.Simulator(model, tol=1e-10), hn.Simulator(saved, tol=1e-10)
    sim.advance(1)
    other.restore(sim.snapshot())
    other.advance(1)
    assert other["front.bob.x"] == pytest.approx(result["front.bob.x"][-1], abs=1e-7)


def test_a_sweep_varies_its_parameters_its_parts_and_its_pose(load):
    model = load(CART)
    values = {"front.L": [0.3, 0.6], "rear.bob.mass": [1, 3], "front.angle": [0.1, -1], "rear.position.x": [-1, -2]}
    runs = hn.sweep(model, values, until=0.5, dt=0.01, columns=["front.bob.x"])
    for path, (_, value) in values.items():
        model.set(path, value)
    alone = hn.simulate(model, 0.5, dt=0.01)
    assert alone["front.bob.x"][0] == pytest.approx(0.5 + 0.6 * np.sin(-1))
    assert runs["front.bob.x"][1, -1] == pytest.approx(alone["front.bob.x"][-1], abs=1e-9)


@pytest.mark.filterwarnings("ignore::holonom.HolonomWarning")
@pytest.mark.parametrize(("table", "name"), KINDS)
def test_each_kind_acts_in_an_assembly_as_it_does_alone(table, name, tmp_path):
    """Turned and shifted, on a carrier that is fixed in a pose of its own, under gravity that is turned with it."""
    dimensions = 2 if KINDS.index((table, name)) % 2 and with_example(table, name, 2) else 3
    inner = with_example(table, name, dimensions)
    inner.add_spring("anchor", between=["b", "ground"], stiffness=3, rest_length=0.2)
    inner.add_force("servo", on="b", value=["b.y - shot.vx", "b.wz * b.x", "b.pitch + b.yaw + b.qx"][:dimensions])
    inner.add_particle("shot", mass=1, velocity=[0.3, -0.2, 0.1][:dimensions])
    inner.set("hinge a.velocity", 0.7)
    hn.save(inner, tmp_path / "inner.toml")

    dice = Dice(3, dimensions)
    angles, shift = np.multiply([0, 0, 2] if dimensions == 2 else 2, Dice(5, 3).vector()), dice.vector()
    turn = Rotation.from_euler("xyz", angles).as_matrix()[:dimensions, :dimensions]
    outer = hn.Model(dimensions=dimensions, gravity=turn @ inner.gravity, parameters={"yaw": angles[2]})
    attitudes = [{"angle": x} if dimensions == 2 else {"rpy": [*angles[:2], x]} for x in (1.0, "yaw")]
    outer.add_body("rig", mass=1, inertia=1, position=dice.vector(), **attitudes[0])
    outer.add_joint("bolt", "fixed", between=["ground", "rig"], at=shift)
    outer.add_assembly("it", file=tmp_path / "inner.toml", on="rig", position=shift, **attitudes[1])

    names = [f"{body}.{rate}{axis}" for body in ("b", "shot") for rate in ("", "v", "a") for axis in "xyz"[:dimensions]]
    scalars = [x for x in all_columns(inner) if x.startswith("example.") and x[-1] not in "xyz"]
    names += [x for x in scalars if not is_reaction(*find_column(inner, x)[1:])]
    alone, within = (list(start_of(*x).values()) for x in ((inner, names), (outer, [f"it.{x}" for x in names])))
    vectors = np.reshape(alone[: 6 * dimensions], (2, 3, dimensions)) @ turn.T
    vectors[:, 0] += shift
    np.testing.assert_allclose(within, [*vectors.ravel(), *alone[6 * dimensions :]], atol=1e-6)


def test_tables_states_units_pulleys_and_curves_move_with_it(load, tmp_path):
    (tmp_path / "kit").mkdir()
    (tmp_path / "kit/pull.csv").write_text("x,y\n0,1\n1,3\n2,4\n3,9\n")
    inner = load(
        """
        dimensions = 2
        parameters.k = "0.02 N/mm"
        tables.pull = { file = "pull.csv", columns = ["x", "y"] }
        states.force = { rate = "(pull(rope.length) - force) / 0.1 + load.x", start = 2 }
        particles.load = { mass = "500 g", position = ["300 mm", "-k / 20"] }
        sensors.eye = { type = "range", on = "ground", point = [0.3, 1], direction = [0, -1], max = 5 }
        particles.bead = { mass = 1, position = [4, 0], velocity = [1, 0] }
        joints.wire = { type = "curve", between = ["ground", "bead"], through = [[3, 1], [4, 0], [5, 1]] }
        bodies.wall = { mass = 1, position = [0.3, 0.5], shape = { type = "box", size = [1, 0.2] } }
        forces.mount = { type = "bushing", between = ["ground", "wall"], stiffness = [1, 5] }
        forces.push = { type = "force", on = "wall", value = [1, "force"], against = "ground" }
        [forces.rope]
        type = "spring"
        between = ["ground", "load"]
        points = [[-0.1, -1], [0, 0]]
        over = [{ on = "ground", point = ["10 cm", 0], radius = 0.2, axis = -1 }]
        stiffness = "k"
        tension = "force"
        """,
        "kit/hoist.toml",
    )
    outer = load('dimensions = 2\nassemblies.it = { file = "kit/hoist.toml", position = ["2 m", 1], angle = "90 deg" }')
    names = ["force", "rope.length", "wire.position", "eye.distance", "load.y", "wall.x"]
    alone = hn.simulate(inner, 0.3, every=0.1, columns=names)
    within = hn.simulate(outer, 0.3, every=0.1, columns=[f"it.{x}" for x in (*names[:4], "load.x", "wall.y")])
    expected = [*(alone[name] for name in names[:4]), 2 - alone["load.y"], 1 + alone["wall.x"]]
    np.testing.assert_allclose([within[name] for name in within.columns[1:]], expected, atol=1e-6)


def test_it_comes_to_rest_and_has_its_frequency(load):
    model = load('dimensions = 2\ngravity = [0, -9.81]\nassemblies.a = { file = "pendulum.toml", angle = 0.8 }')
    rest = hn.equilibrium(model)
    assert rest["a.pivot.position"] == pytest.approx(-0.8)
    assert np.abs(np.linalg.eigvals(hn.linearize(model, about=rest).A)) == pytest.approx([np.sqrt(G / 1.1)] * 2)


def test_assemblies_nest_and_are_mounted_on_each_other(load):
    double = """
        dimensions = 2
        parameters.a = 0.5
        assemblies.lower = { file = "pendulum.toml", on = "upper.bob", position = [0, "-a"], parameters.bob.mass = 3 }
        assemblies.upper = { file = "pendulum.toml", parameters.L = "a" }
    """
    load(double, "double.toml")
    model = load("""
        dimensions = 2
        assemblies.arm = { file = "double.toml", position = [1, 0], angle = "90 deg" }
        parameters.arm.a = 2
        joints.arm.lower.pivot.effort = "arm.upper.bob.x"
    """)
    assert model.joints["arm.lower.pivot"].between == ("arm.upper.bob", "arm.lower.bob")
    found = start_of(model, ["arm.lower.bob.x", "arm.lower.bob.y", "arm.lower.pivot.effort"])
    assert list(found.values()) == pytest.approx([4, 0, 3])
    assert hn.check(model).masses["arm.lower.bob"] == 3


@pytest.mark.filterwarnings("ignore::holonom.HolonomWarning")
def test_a_robot_keeps_its_controls_and_its_contact(tmp_path):
    (file := tmp_path / "robot.xml").write_text("""<mujoco><worldbody><geom name="floor" type="plane" size="1 1 1"/>
        <body name="leg" pos="0 0 1"><joint name="hip"/><geom size="0.1" pos="1 0 0" friction="2"/></body></worldbody>
        <actuator><motor name="m" joint="hip"/></actuator></mujoco>""")
    model = hn.Model(gravity=[0, 0, -G])
    for name, y in (("left", 1), ("right", -1)):
        model.add_assembly(name, file=file, position=[0, y, 0], parameters={"m.ctrl": y})
    model.set_contact(pairs=[{"between": ["left.leg", "right.leg"], "collide": False}])
    assert [pair.between[0] for pair in model.contact.pairs] == ["left.leg", "right.leg", "left.leg"]
    assert list(start_of(model, ["left.hip.effort", "right.hip.effort", "right.leg.y"]).values()) == [1, -1, -1]
    model.remove("left")
    assert [name for _, name, _ in model.parts()] == ["right.leg", "right.hip", "right.floor"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('file = "model.toml"', r"assemblies\.a: model\.toml includes itself: model\.toml -> model\.toml\. Take out"),
        ('file = "gone.toml"', r"assemblies\.a: .*gone\.toml"),
        ('file = "pendulum.toml", on = "crat"', r'assemblies\.a\.on: there is no body "crat"'),
        ('file = "pendulum.toml", on = "a.bob"', "mounted on the other"),
        ('file = "pendulum.toml", parameters.l = 1', 'no parameter "l". Did you mean "L"'),
        ('file = "pendulum.toml", position = [1, 2, 3]', r"assemblies\.a\.position: has 3 entries"),
        ('file = "pendulum.toml", angle = "3 mm"', r"assemblies\.a\.angle: is in rad"),
        ('file = "pendulum.toml", angle = 1, parameters."bob.position.x" = "1 kg"', r"a\.bob\.position: is in m"),
        (f'file = "{(DATA / "robots/equalities.xml").as_posix()}"', "has 3 dimensions, and this model 2"),
    ],
)
def test_mistakes(load, keys, words):
    with pytest.raises(hn.InputError, match=words):
        load(f"dimensions = 2\nassemblies.a = {{ {keys} }}")


def test_a_named_pair_of_an_assembly_can_be_set_and_varied(load):
    ball = 'mass = 1, shape = { type = "sphere", radius = 0.1 }'
    pair = '{ name = "nose", between = ["cam", "rod"], stiffness = 1e6 }'
    load(f"bodies = {{ cam = {{ {ball} }}, rod = {{ {ball} }} }}\ncontact.pairs = [{pair}]", "pump.toml")
    model = load('assemblies.a = { file = "pump.toml", parameters."nose.dissipation" = 2 }')
    model.set("a.nose.stiffness", 3e6)
    model.set_contact(friction=0.1)
    assert [(pair.stiffness, pair.dissipation) for pair in model.contact.pairs] == [(3e6, 2)]
    varied, (name,) = with_parameters(model, ["a.nose.stiffness"])
    assert varied.parameters[name] == 3e6


def test_an_assembly_whose_part_was_moved_alone_refuses_to_move(load):
    model = load(CART)
    model.set("front.bob.position.x", 1)
    with pytest.raises(hn.InputError, match=r"front\.bob\.position was changed"):
        model.set("front.angle", 0)
