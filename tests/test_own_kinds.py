"""A user's kind of part that has a mistake in it is refused, and never gives a wrong answer."""

import copy

import numpy as np
import pytest
from mechanisms import G
from test_docs import blocks
from test_kinds import assert_both_coordinates_agree, with_example

import holonom as hn
from holonom.parts import AxialJoint, Force, Freedom, Joint, Load, Row, ScalarJoint, Shape, Terms, register
from holonom.parts.joints.revolute import Revolute
from holonom.parts.registry import FORCES, JOINTS, SHAPES


@pytest.fixture(autouse=True)
def registries_are_restored(monkeypatch):
    for registry in (JOINTS, FORCES, SHAPES):
        for name, value in vars(registry).items():
            monkeypatch.setattr(registry, name, copy.copy(value))


def define(base, **members):
    members = {key: classmethod(value) if callable(value) else value for key, value in members.items()}
    return register(type("Own", (base,), {"name": "own", "__module__": __name__, **members}))


def hinge_rows(cls, g):
    return g.same_point() + g.same_axis()


def along(*motions, axis=2):
    return lambda cls, element, flat: [Freedom(motion, element.axes[axis]) for motion in motions]


def with_a_damper(cls, c):
    terms = AxialJoint.law.__func__(cls, c)
    terms.loads.append(Load(c.frames[1].spin[0], damper=-c.frames[1].spin[0]))
    return terms


def with_a_skate(cls, g):
    return [*g.on_line(), *g.same_axis(), Row(rate=g.slide()[1])]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("base", "members", "message"),
    [
        (AxialJoint, {"freedoms": along("turn", axis=0)}, "a motion that rows forbids"),
        (AxialJoint, {"freedoms": along("ball")}, "a motion that rows forbids"),
        (AxialJoint, {"rows": with_a_skate, "freedoms": along("slide", "turn")}, "a motion that rows forbids"),
        (AxialJoint, {"rows": lambda cls, g: g.same_point()}, r"leaves 3 freedom\(s\), and freedoms gives 1"),
        (AxialJoint, {"rows": lambda cls, g: []}, "leaves 6"),
        (AxialJoint, {"freedoms": along()}, "freedoms gives 0"),
        (AxialJoint, {"freedoms": along("rotate")}, 'no freedom "rotate"'),
        (AxialJoint, {"law": with_a_damper}, "would drop"),
        (ScalarJoint, {"turns": False}, "Check turns"),
        (Joint, {}, "AxialJoint"),
    ],
)
def test_rows_and_freedoms_must_agree(base, members, message, reverse):
    define(base, **{"rows": hinge_rows, "freedoms": along("turn"), "freedom_count": 1, **members})
    with pytest.raises(hn.InputError, match=f"joints.example: .*{message}"):
        hn.check(with_example("joints", "own", 3, reverse))


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("kind", list(JOINTS), ids=lambda kind: kind.name)
def test_a_copy_of_each_built_in_joint_is_accepted(kind, dimensions):
    define(kind)
    for reverse in (False, True):
        if (model := with_example("joints", "own", dimensions, reverse)) is not None:
            original = with_example("joints", kind.name, dimensions, reverse)
            assert str(hn.check(model)) == str(hn.check(original))


@pytest.mark.parametrize("size", [1e-6, 1e4])
def test_a_driven_joint_of_any_size_is_accepted(size):
    define(Revolute)
    model = hn.Model()
    model.add_body("a", mass=1, inertia=[size**2] * 3, position=[size, 0, 0])
    model.add_joint("j", "own", between=["ground", "a"], at=[0, 0, 0], axis=[1, 2, 3], motion="t")
    hn.check(model)
    assert JOINTS["hinge"] is Revolute


def test_a_particle_slides_in_joint_coordinates_too():
    members = {"freedom_count": 4, "holds_particles": True, "freedoms": along("slide", "ball")}
    define(AxialJoint, rows=lambda cls, g: g.on_line(), **members)
    model = hn.Model(gravity=[0, 0, -G])
    model.add_particle("bead", mass=1)
    model.add_joint("wire", "own", between=["ground", "bead"], axis=[1, 0, 1])
    assert assert_both_coordinates_agree(model)["bead.z"][-1] == pytest.approx(-G * 0.3**2 / 4)


@pytest.mark.parametrize(
    ("base", "members", "message"),
    [
        (AxialJoint, {}, "no method rows"),
        (ScalarJoint, {}, "no method rows"),
        (AxialJoint, {"rows": hinge_rows, "freedoms": along("turn")}, "no freedom_count"),
        (Force, {"law": lambda cls, c: Terms()}, "no method place"),
        (Shape, {}, "no method solid"),
    ],
)
def test_a_class_that_lacks_something_is_refused(base, members, message):
    with pytest.raises(hn.InputError, match=message):
        define(base, **members)


def test_a_forgotten_classmethod_is_named():
    with pytest.raises(hn.InputError, match=r"Own\.rows: .* @classmethod"):
        register(type("Own", (Joint,), {"name": "own", "__module__": __name__, "rows": hinge_rows}))


def levelled(*edit):
    """A particle under the manual's force, with a piece of that text replaced."""
    text = blocks("docs/extending.md", "python")[1]
    exec(text.replace(*edit) if edit else text, {"__name__": "manual"})
    model = hn.Model(dimensions=2)
    model.add_particle("bob", mass=1, position=[0, 1])
    model.add_force("pull", "leveller", on="bob", stiffness=4)
    return model


def test_the_cone_of_the_manual_rolls_in_a_circle_about_its_tip():
    """On its side, with its axis at the half angle α to the floor, its tip stays where it is."""
    exec(blocks("docs/extending.md", "python")[2], {"__name__": "manual"})
    radius, height = 0.1, 0.2
    alpha = np.arctan2(radius, height)
    model = hn.Model(gravity=[0, 0, -9.81])
    model.set_contact(friction=1)
    model.add_plane("floor", normal=[0, 0, 1])
    base = height * np.array([-np.cos(alpha), 0, np.sin(alpha)])
    state = {"position": base, "rpy": [0, np.pi / 2 + alpha, 0], "velocity": np.cross([4, 0, 0], base)}
    shape = {"type": "cone", "radius": radius, "height": height}
    model.add_body("cone", density=1000, shape=shape, angular_velocity=[4, 0, 0], **state)
    result = hn.simulate(model, 1)
    assert hn.check(model).masses["cone"] == pytest.approx(1000 * np.pi * radius**2 * height / 3)
    turned = 4 * np.tan(alpha) * result["t"]
    assert result["cone.x"] == pytest.approx(base[0] * np.cos(turned), abs=1e-7)
    assert result["cone.z"] == pytest.approx(base[2], abs=1e-8)


def test_a_sweep_sees_a_kind_that_is_defined_again():
    for edit, factor in (((), 1), (("-c.data", "-4 * c.data"), 2)):
        runs = hn.sweep(levelled(*edit), {"pull.stiffness": [1, 4]}, until=1)
        np.testing.assert_allclose(runs["bob.y"][:, -1], np.cos([factor, 2 * factor]), atol=1e-6)


def test_mistakes_in_a_force_are_named():
    model = levelled()
    model.set("pull.on", "bop")
    with pytest.raises(hn.InputError, match='on: there is no body or particle "bop"'):
        hn.check(model)
    with pytest.raises(hn.InputError, match="a constant for its velocity"):
        hn.check(levelled("speed, elastic=pull", "9.81, speed"))
    columns = '    @classmethod\n    def columns(cls, dimensions):\n        return ["pull"]\n\n    def place'
    with pytest.raises(hn.InputError, match='no value for the column "pull"'):
        hn.check(levelled("    def place", columns))
