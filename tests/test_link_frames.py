"""Link frames change the cost of joint coordinates, and never the motion."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mechanisms import FORMS, G, assert_same_columns, random_mechanism
from scipy.spatial.transform import Rotation

import holonom as hn
from holonom.codegen.symbols import is_zero
from holonom.equations import recursions
from holonom.equations.kinematics import Motion
from holonom.equations.layout import Layout
from holonom.equations.mechanism import Mechanism
from holonom.equations.tree import Tree
from holonom.linalg import algebra as alg
from holonom.linalg.rotations import PlaneRotation
from holonom.parts.joints.kind import Freedom, Joint
from holonom.parts.registry import JOINTS
from holonom.parts.terms import Row
from holonom.system.conversion import Conversion

GRAVITY = (0.0, 0.0, -G)
SEEDED = settings(max_examples=25, deadline=None, derandomize=True)


def chain(seed, count=6, bend=3.0, skew=0.0, base=(0, 0, 0), axes=([0, 1, 0], [0, 0, 1])):
    """Links along their own x, written in a random pose and with random body axes. `skew` tilts every hinge."""
    rng = np.random.default_rng(seed)
    model, parent = hn.Model(gravity=GRAVITY), "ground"
    hinge, turn = np.array(base, float), Rotation.from_rotvec(bend * rng.uniform(-1, 1, 3))
    for i in range(count):
        axis = np.array(axes[i % len(axes)]) + skew * rng.uniform(-1, 1, 3)
        turn = turn * Rotation.from_rotvec(bend * rng.uniform(-1, 1) * axis / np.linalg.norm(axis))
        own = Rotation.from_rotvec(bend * rng.uniform(-1, 1, 3))
        inertia = own.as_matrix().T @ np.diag([2e-4, 1e-3, 1.1e-3]) @ own.as_matrix()
        pose = {"position": hinge + turn.apply([0.05, 0, 0]), "quaternion": (turn * own).as_quat(scalar_first=True)}
        model.add_body(f"b{i}", mass=1, inertia=(inertia + inertia.T) / 2, **pose)
        model.add_joint(f"j{i}", "revolute", between=[parent, f"b{i}"], at=hinge, axis=turn.apply(axis))
        parent, hinge = f"b{i}", hinge + turn.apply([0.1, 0, 0])
    return model


def random_motion(tree, seed):
    rng = np.random.default_rng(seed)
    return Motion(tree, rng.uniform(-1, 1, tree.positions).tolist(), rng.uniform(-1, 1, tree.velocities).tolist())


def free_accelerations(motion):
    none = [0.0] * motion.tree.velocities
    return np.array(recursions.forward_dynamics(motion, GRAVITY, {}, none, none))


@SEEDED
@given(st.integers(0, 10**6), st.sampled_from([([0, 1, 0], [0, 0, 1]), ([0, 0, 1],), ([0, 1, 0], [0, -1, 0])]))
def test_a_bent_chain_has_the_zeros_of_a_straight_one(seed, axes):
    tree = Tree(Mechanism(chain(seed, 12, axes=axes)))
    for frame in tree.frames[1:-1]:
        assert not any(isinstance(tilt, PlaneRotation) for tilt in frame.tilts)
        assert sorted(np.abs(frame.offset)) == [0, 0, pytest.approx(0.1, abs=1e-14)]
    assert [np.count_nonzero(rigid.moment) for rigid in tree.masses] == [1] * 12


@SEEDED
@given(st.integers(0, 10**6))
def test_skew_hinges_take_one_tilt_each(seed):
    tree = Tree(Mechanism(chain(seed, skew=1.0)))
    assert [sum(isinstance(tilt, PlaneRotation) for tilt in frame.tilts) for frame in tree.frames[1:-1]] == [1] * 5


@pytest.mark.parametrize("axes", [([0, 1, 0], [0, 0, 1]), ([0, 0, 1],), ([1, 0, 0], [1, 0, 0], [0, 1, 0])])
@pytest.mark.parametrize("skew", [0, 1e-15, 1e-13, 1e-10, 1e-7, 1e-3, 1])
def test_no_more_than_rounding_is_snapped(skew, axes):
    """Pinocchio gets the hinges as they are written, in world axes."""
    pin = pytest.importorskip("pinocchio")
    model, peer, last = chain(3, skew=skew, axes=axes), pin.Model(), np.zeros(3)
    for i, (joint, body) in enumerate(zip(model.joints.values(), model.bodies.values(), strict=True)):
        hinge = pin.JointModelRevoluteUnaligned(np.array(joint.axis) / np.linalg.norm(joint.axis))
        peer.addJoint(i, hinge, pin.SE3(np.eye(3), joint.at - last), f"j{i}")
        last = np.array(joint.at)
        seat = pin.SE3(Rotation.from_quat(body.quaternion, scalar_first=True).as_matrix(), body.position - last)
        peer.appendBodyToJoint(i + 1, pin.Inertia(1, np.zeros(3), np.array(body.inertia)), seat)
    motion = random_motion(Tree(Mechanism(model)), 0)
    q, v = np.array([(moving.q[0], moving.speeds[0]) for moving in motion.links]).T
    expected = pin.aba(peer, peer.createData(), q, v, np.zeros(6))
    np.testing.assert_allclose(free_accelerations(motion), expected, rtol=0, atol=1e-12 * np.abs(expected).max())


def test_a_chain_far_from_the_origin_moves_as_one_near_it():
    near, far = (free_accelerations(random_motion(Tree(Mechanism(chain(1, base=(x, x, 0)))), 0)) for x in (0, 1e4))
    np.testing.assert_allclose(far, near, rtol=0, atol=1e-9 * np.abs(near).max())


@SEEDED
@given(st.integers(0, 10**6), st.sampled_from([2, 3]))
def test_the_three_recursions_agree(seed, dimensions):
    motion = random_motion(Tree(Mechanism(random_mechanism(seed, dimensions, bodies=6))), seed)
    rates, size = free_accelerations(motion), motion.tree.velocities
    np.testing.assert_allclose(recursions.inverse_dynamics(motion, GRAVITY, {}, rates.tolist()), 0, atol=1e-10)
    matrix = np.zeros((size, size))
    for (i, j), value in recursions.mass_matrix(motion).items():
        matrix[i, j] = matrix[j, i] = value
    bias = recursions.inverse_dynamics(motion, GRAVITY, {}, [0.0] * size)
    np.testing.assert_allclose(matrix @ rates + bias, 0, atol=1e-10)


def test_what_depends_on_a_parameter_is_never_snapped():
    """At the values as written the arm is square, and the sweep takes it out of square in the same compiled code."""

    def arm(lean=0.0, side=0.0):
        model = hn.Model(gravity=GRAVITY, parameters={"lean": lean, "side": side})
        hinges = [
            ([0, 0, 0], [0, 1, 1]),
            ([1, "side", 0], [0, 1, -1]),
            ([2, 0, 0], ["lean", 1, 0]),
            ([3, 0, 0], [0, 0, 1]),
        ]
        for i, (at, axis) in enumerate(hinges):
            model.add_body(f"b{i}", mass=1, inertia=[0.1, 0.2, 0.25], position=[i + 0.5, 0, 0])
            model.add_joint(f"j{i}", "revolute", between=[f"b{i - 1}" if i else "ground", f"b{i}"], at=at, axis=axis)
        return model

    keys = {"method": "rk4", "dt": 1e-3, "every": 0.1, "columns": ["b3.x", "b3.y", "b3.z", "j2.velocity"]}
    runs = hn.sweep(arm(), {"lean": [0.0, 2.0], "side": [0.0, 0.4]}, 0.3, coordinates="joint", progress=False, **keys)
    expected = hn.simulate(arm(2.0, 0.4), 0.3, **keys, **FORMS["looped"])
    for name in keys["columns"]:
        np.testing.assert_allclose(runs[name][-1], expected[name], rtol=0, atol=1e-8)


def test_a_bent_chain_moves_as_in_cartesian_coordinates():
    model = chain(5, 4, skew=0.3)
    model.add_joint("strut", "distance", between=["ground", "b3"], points=[[0.3, 0.2, 0.1], [0.01, 0, 0]])
    joint, cartesian = (hn.simulate(model, 0.1, every=0.02, tol=1e-11, **FORMS[form]) for form in ("joint", "looped"))
    assert_same_columns(joint, cartesian, 1e-7)


def test_a_square_pose_keeps_its_balance_exactly():
    model = hn.Model(dimensions=2, gravity=[0, -G])
    for i in range(3):
        model.add_body(f"b{i}", mass=1, shape={"type": "rod", "length": 1}, position=[0, i + 0.5], angle=np.pi / 2)
        model.add_joint(f"j{i}", "revolute", between=[f"b{i - 1}" if i else "ground", f"b{i}"], at=[0, i])
    upright = Motion(Tree(Mechanism(model)), [0.0] * 3, [0.0] * 3)
    assert all(map(is_zero, recursions.forward_dynamics(upright, (0.0, -G, 0.0), {}, [0.0] * 3, [0.0] * 3)))


class Trolley(Joint):
    """It slides along the first normal of its axis, and turns about the axis. The two don't commute."""

    name = "trolley"
    freedom_count = 2

    def place(self, element, mechanism):
        self.place_triads(element, mechanism, (0.3, -0.5, 0.8))

    @classmethod
    def rows(cls, g):
        return [Row(alg.dot(way, g.span)) for way in g.triads[0][1:]] + g.same_axis()

    @classmethod
    def freedoms(cls, element, flat):
        return [Freedom("slide", element.axes[0]), Freedom("turn", element.axes[2])]


@pytest.mark.parametrize("between", [["b0", "load"], ["load", "b0"]], ids=["forwards", "backwards"])
def test_a_joint_of_ones_own_goes_into_the_tree(between, monkeypatch):
    monkeypatch.setitem(JOINTS._kinds, Trolley.name, Trolley)
    monkeypatch.setitem(JOINTS._words, Trolley.name, Trolley)
    model = chain(2, 1)
    model.add_body("load", mass=2, inertia=[0.01, 0.02, 0.025], position=[0.3, 0.1, 0], rpy=[1, 2, 3])
    model.add_joint("trolley", "trolley", between=between, at=[0.2, 0, 0.1])
    tree = Tree(Mechanism(model))
    assert tree.velocities == 3
    conversion, y = Conversion(tree, Layout(tree.mechanism)), np.linspace(-1, 1, 8)
    np.testing.assert_allclose(conversion.from_cartesian(conversion.to_cartesian(y)), y, rtol=0, atol=1e-12)
    joint, cartesian = (hn.simulate(model, 0.2, every=0.05, tol=1e-11, **FORMS[form]) for form in ("joint", "looped"))
    assert_same_columns(joint, cartesian, 1e-7)
