"""Every URDF of the example-robot-data package, against Pinocchio."""

import sysconfig
from pathlib import Path

import numpy as np
import pytest
from mechanisms import FORMS

import holonom as hn

pin = pytest.importorskip("pinocchio")
pytestmark = pytest.mark.filterwarnings("ignore::holonom.HolonomWarning")

ROBOTS = Path(sysconfig.get_paths()["purelib"], "cmeel.prefix/share/example-robot-data/robots")
FILES = {file.relative_to(ROBOTS).as_posix(): file for file in sorted(ROBOTS.rglob("*.urdf"))}
REFUSED = {
    "romeo_description/urdf/romeo.urdf": r"Link: can turn with no inertia.*singular",
    "romeo_description/urdf/romeo_laas_small.urdf": r"_gripper: can turn with no inertia.*singular",
    "ur_description/urdf/ur3.urdf": "has no links",
}


def as_pinocchio_reads_it(model):
    for name in list(model.constraints):
        model.remove(f"constraints.{name}")
    for name in model.joints:
        model.update("joints", name, {"damping": None, "friction": None, "limits": None})
    return model


def accelerations(file, floating=False, **settings):
    """Ours and Pinocchio's, at one random state."""
    model, rng = as_pinocchio_reads_it(hn.load(file, floating=floating)), np.random.default_rng(0)
    peer = pin.buildModelFromUrdf(str(file), *[pin.JointModelFreeFlyer()] * floating)
    q, v, efforts, speeds = pin.neutral(peer), np.zeros(peer.nv), np.zeros(peer.nv), {}
    if floating:
        root = peer.frames[2].name
        model.update("bodies", root, {"velocity": [0, 0, 0], "angular_velocity": [0.1, 0.2, 0.3]})
        v[3:6] = 0.1, 0.2, 0.3
    for name, joint in list(zip(peer.names, peer.joints, strict=True))[1 + floating :]:
        position, v[joint.idx_v], efforts[joint.idx_v] = rng.uniform(-1, 1, 3)
        q[joint.idx_q : joint.idx_q + joint.nq] = position if joint.nq == 1 else (np.cos(position), np.sin(position))
        model.update("joints", name, {"position": position, "velocity": v[joint.idx_v], "effort": efforts[joint.idx_v]})
        speeds[f"{name}.acceleration"] = joint.idx_v
    result = hn.simulate(model, 1e-12, method="euler", dt=1e-12, columns=list(speeds), **settings)
    expected = pin.aba(peer, peer.createData(), q, v, efforts)[list(speeds.values())]
    return np.array([result[name][0] for name in speeds]), expected


def test_the_package_is_there():
    assert len(FILES) > 50


# Joint coordinates are compiled for each model, which takes seconds, so they get one file of each robot's variants.
ONE_OF_EACH = {name.split("/")[0]: name for name in reversed(FILES)}.values()


@pytest.mark.parametrize(
    "name, coordinates", [*((name, "cartesian") for name in FILES), *((name, "joint") for name in ONE_OF_EACH)]
)
def test_accelerations_match(name, coordinates):
    if name in REFUSED:
        with pytest.raises(hn.InputError, match=REFUSED[name]):
            hn.check(hn.load(FILES[name]))
    else:
        found, expected = accelerations(FILES[name], **FORMS["joint" if coordinates == "joint" else "looped"])
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9 * np.abs(expected).max(initial=0))


@pytest.mark.parametrize("coordinates", ["joint", "cartesian"])
def test_a_floating_base(coordinates):
    found, expected = accelerations(FILES["solo_description/robots/solo12.urdf"], True, coordinates=coordinates)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9 * np.abs(expected).max())
