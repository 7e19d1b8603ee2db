"""`Dynamics`, against Pinocchio, against runs, and against itself."""

import pickle
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from mechanisms import G, parallelogram, rod_pendulum

import holonom as hn


@pytest.fixture(scope="module")
def flier():
    """A free body with an arm: an offset centre, a ball joint, an armature, springs, drag and an actuator."""
    model = hn.Model(gravity=[0.3, 0, -G])
    keys = {"center_of_mass": [0.1, -0.2, 0.05], "rpy": [0.3, 0.2, -0.5], "position": [1, 2, 3]}
    model.add_body("hull", mass=3, inertia=[0.2, 0.3, 0.4], **keys)
    model.add_body("boom", mass=1, inertia=[0.02, 0.03, 0.04], position=[1.5, 2, 3])
    model.add_body("head", mass=0.5, inertia=[0.01, 0.012, 0.02], position=[2, 2.1, 3])
    model.add_joint("neck", "spherical", between=["boom", "head"], at=[1.8, 2, 3])
    keys = {"armature": 0.1, "stiffness": 4, "damping": 0.3, "effort": 0.7}
    model.add_joint("root", "revolute", between=["hull", "boom"], at=[1.2, 2, 3], axis=[0, 1, 1], **keys)
    model.add_spring("stay", between=["hull", "head"], stiffness=20, damping=1, rest_length=0.5)
    model.add_force("air", "drag", on="head", quadratic=0.2)
    model.add_probe("nose", on="head", point=[0.1, 0, 0.2])
    return model, hn.Dynamics(model)


def random_states(robot, count):
    rng = np.random.default_rng(1)
    q = rng.uniform(-1, 1, (count, len(robot.q_names)))
    for first in (k for k, name in enumerate(robot.q_names) if name.endswith(".qw")):
        q[:, first : first + 4] /= np.linalg.norm(q[:, first : first + 4], axis=1, keepdims=True)
    return q, *rng.uniform(-2, 2, (2, count, len(robot.v_names)))


def test_its_terms_fit_together(flier):
    robot = flier[1]
    q, v, a = random_states(robot, 6)
    efforts = robot.inverse(q, v, a)
    np.testing.assert_allclose(np.einsum("kij,kj->ki", robot.mass_matrix(q), a) + robot.bias(q, v), efforts, atol=1e-11)
    np.testing.assert_allclose(robot.forward(q, v, efforts), a, atol=1e-10)
    assert (robot.inverse(q[2], v[2], a[2]) == efforts[2]).all()
    assert (robot.inverse(q[2].tolist(), v, a)[2] == efforts[2]).all()


def test_it_agrees_with_a_run_in_cartesian_coordinates(flier):
    model, robot = flier
    (q,), (v,), _ = random_states(robot, 1)
    sim = hn.Simulator(model, coordinates="cartesian")
    sim.q, sim.v = q, v

    def read(*stems):
        return [sim[stem + axis] for stem in stems for axis in "xyz"]

    a = robot.forward(q, v, 0.7 * (np.array(robot.v_names) == "root.velocity"))
    np.testing.assert_allclose([*a[:6], a[-1]], [*read("hull.a", "hull.alpha"), sim["root.acceleration"]], atol=1e-9)
    np.testing.assert_allclose(robot.jacobian("nose", q) @ v, read("nose.v", "head.w"), atol=1e-12)
    position, quaternion = robot.pose("nose", q)
    np.testing.assert_allclose([*position, *quaternion], [*read("nose."), sim["head.qw"], *read("head.q")], atol=1e-12)
    np.testing.assert_allclose(robot.center_of_mass(q), read("center_of_mass."), atol=1e-12)
    assert v @ robot.mass_matrix(q) @ v / 2 == pytest.approx(sim["energy.kinetic"], rel=1e-12)


@pytest.mark.filterwarnings("ignore::holonom.HolonomWarning")  # on what the file holds besides the mechanism
def test_an_arm_matches_pinocchio():
    pin = pytest.importorskip("pinocchio")
    file = Path(sysconfig.get_paths()["purelib"], "cmeel.prefix/share/example-robot-data/robots")
    file /= "ur_description/urdf/ur5_robot.urdf"
    robot, peer = hn.Dynamics(hn.load(file)), pin.buildModelFromUrdf(str(file))
    data = peer.createData()
    for q, v, a in zip(*random_states(robot, 3), strict=True):
        np.testing.assert_allclose(robot.inverse(q, v, a), pin.rnea(peer, data, q, v, a), atol=1e-9)
        np.testing.assert_allclose(robot.mass_matrix(q), pin.crba(peer, data, q), atol=1e-10)


def test_a_plane_model_has_plane_arrays():
    model = rod_pendulum()
    robot = pickle.loads(pickle.dumps(hn.Dynamics(model)))
    (tip, angle), (tips, angles) = robot.pose("tip", [0.3]), robot.pose("tip", [[0.3], [0.4]])
    assert (tip == tips[0]).all() and angles == pytest.approx([angle, angle + 0.1])
    np.testing.assert_allclose(robot.jacobian("tip", [0.3])[:, 0], [-tip[1], tip[0], 1], atol=1e-14)


def test_loops_are_named_as_left_out():
    with pytest.warns(hn.HolonomWarning, match="tree alone, and leaves out: joints"):
        hn.Dynamics(parallelogram())


def test_bad_arrays_are_refused_by_name(flier):
    robot = flier[1]
    q, v, _ = random_states(robot, 3)
    broken = v.copy()
    broken[1, -1] = np.nan
    for arguments, words in (
        ((q[0, 1:], v[0]), r"q: has the shape \(11,\)"),
        ((q, v[:2]), "batches differ"),
        ((q, broken), r"v\[1, 9\]: root.velocity is nan"),
        ((q[0], broken[1]), r"v\[9\]: root.velocity is nan"),
        ((2 * q[0], v[0]), "quaternion of hull has the length 2"),
        ((q, "fast"), "v: must be an array"),
    ):
        with pytest.raises(hn.InputError, match=words):
            robot.bias(*arguments)
    with pytest.raises(hn.InputError, match=r'no body, probe or particle "noze".*nose'):
        robot.pose("noze", q)
