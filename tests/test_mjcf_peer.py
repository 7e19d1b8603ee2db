"""MJCF models against MuJoCo: Gymnasium's, and one that uses each feature that the import reads."""

from pathlib import Path

import numpy as np
import pytest
import trimesh
from mechanisms import DATA

import holonom as hn

mujoco, gymnasium = pytest.importorskip("mujoco"), pytest.importorskip("gymnasium")
pytestmark = pytest.mark.filterwarnings("ignore::holonom.HolonomWarning")

ASSETS = sorted((Path(gymnasium.__file__).parent / "envs/mujoco/assets").glob("*.xml"))


def words(values):
    return " ".join(map(repr, values.tolist()))


def compare(file, folder, moving=True, tolerance=1e-9, until=1e-12):
    """The random state goes in as a keyframe. Contact and limits are off, and so is a fluid that a note names."""
    text = file.read_text("utf-8")
    (copy := folder / "copy.xml").write_text(text)
    peer, rng = mujoco.MjModel.from_xml_path(str(copy)), np.random.default_rng(1)
    data = mujoco.MjData(peer)
    mujoco.mj_integratePos(peer, data.qpos, moving * rng.uniform(-0.5, 0.5, peer.nv), 1)
    data.qvel, data.ctrl = moving * rng.uniform(-1, 1, peer.nv), rng.uniform(-1.5, 1.5, peer.nu)
    key = f'<key name="random" qpos="{words(data.qpos)}" qvel="{words(data.qvel)}" ctrl="{words(data.ctrl)}"/>'
    flags = '<flag contact="disable" limit="disable" frictionloss="disable"/>'
    fluid = 'density="0" viscosity="0"' if "Fluid forces" in " ".join(hn.load(copy).notes) else ""
    added = f"<option {fluid}>{flags}</option><keyframe>{key}</keyframe></mujoco>"
    copy.write_text(text.replace("</mujoco>", added))
    model, peer = hn.load(copy, keyframe="random"), mujoco.MjModel.from_xml_path(str(copy))
    data = mujoco.MjData(peer)
    mujoco.mj_resetDataKeyframe(peer, data, peer.key("random").id)
    mujoco.mj_forward(peer, data)
    mujoco.mj_rnePostConstraint(peer, data)

    expected, motion = {}, np.zeros(6)
    for joint in map(peer.joint, range(peer.njnt)):
        if joint.type[0] in (mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE) and joint.name in model.joints:
            expected[f"{joint.name}.acceleration"] = data.qacc[joint.dofadr[0]]
            expected[f"{joint.name}.position"] = data.qpos[joint.qposadr[0]]
    for body in map(peer.body, range(1, peer.nbody)):
        if body.name in model.bodies:
            mujoco.mj_objectAcceleration(peer, data, mujoco.mjtObj.mjOBJ_XBODY, body.id, motion, 0)
            values = [*data.xpos[body.id], *motion[:3], *(motion[3:] + peer.opt.gravity) * (body.weldid[0] > 0)]
            names = [f"{body.name}.{prefix}{axis}" for prefix in ("", "alpha", "a") for axis in "xyz"]
            expected |= dict(zip(names, values, strict=True))
    result = hn.simulate(model, until, every=until, method="rk4", dt=until / 1000, columns=list(expected))
    largest = np.abs(list(expected.values())).max()
    assert {name: result[name][0] for name in expected} == pytest.approx(expected, rel=0, abs=tolerance * largest)

    peer.opt.timestep, peer.opt.integrator = until / 1000, mujoco.mjtIntegrator.mjINT_RK4
    mujoco.mj_step(peer, data, 1000)
    mujoco.mj_forward(peer, data)
    for name in (body.name for body in map(peer.body, range(1, peer.nbody)) if body.name in model.bodies):
        assert [result[f"{name}.{axis}"][-1] for axis in "xyz"] == pytest.approx(data.body(name).xpos, abs=1e-6)
    return model


@pytest.mark.parametrize("file", ASSETS, ids=lambda file: file.stem)
def test_gymnasium(file, tmp_path):
    summary = hn.simulate(hn.load(file), 0.5, dt=0.002, columns=[]).summary
    assert (summary.end_time, summary.position_drift or 0) == pytest.approx((0.5, 0), abs=1e-8)
    compare(file, tmp_path, until=0.1)


def test_every_feature(tmp_path):
    trimesh.creation.cone(0.1, 0.3, 7).export(tmp_path / "cone.obj")
    (tmp_path / "arm.xml").write_bytes((DATA / "robots/arm.xml").read_bytes())
    # MuJoCo keeps a mesh's corners in single precision.
    model = compare(DATA / "robots/features.xml", tmp_path, tolerance=1e-7)
    assert not model.notes


def test_equalities(tmp_path):
    """MuJoCo's are soft, but at rest and with no gap they are rigid to within one less their impedance."""
    compare(DATA / "robots/equalities.xml", tmp_path, moving=False, tolerance=2e-3)
