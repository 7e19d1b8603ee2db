"""Setting the pose of a robot file's base moves the whole robot, by every route."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import holonom as hn
from holonom.model.fingerprint import fingerprint
from holonom.simulation.snapshots import Snapshot, open_snapshot

pytestmark = pytest.mark.filterwarnings("ignore::holonom.HolonomWarning")

MASS = '<inertial><mass value="1"/><inertia ixx="0.1" iyy="0.2" izz="0.15" ixy="0" ixz="0" iyz="0"/></inertial>'
URDF = f"""<robot name="leg">
  <link name="foot">{MASS}</link><link name="base">{MASS}</link><link name="leg">{MASS}</link>
  <joint name="hip" type="continuous"><parent link="base"/><child link="leg"/>
    <origin xyz="0.1 0 -0.2" rpy="0.3 0 0.2"/><axis xyz="0 1 0"/></joint>
  <joint name="knee" type="continuous"><parent link="leg"/><child link="foot"/>
    <origin xyz="0 0.05 -0.3"/><axis xyz="1 0 0"/></joint>
</robot>"""
MJCF = """<mujoco><default><geom contype="0" conaffinity="0" size="0.1"/></default><worldbody>
  <body name="base" pos="0 0 0.5" euler="10 20 30"><freejoint/><geom pos="0.1 0 0"/>
    <body name="leg" pos="0.1 0 -0.2"><joint name="hip" axis="0 1 0"/><geom/>
      <body name="foot" pos="0 0.05 -0.3"><joint name="knee" axis="1 0 0"/><geom/></body></body></body>
</worldbody></mujoco>"""
POSES = [f"{body}.{key}" for body in ("base", "leg", "foot") for key in ("x", "y", "z", "qw", "qx", "qy", "qz")]


@pytest.fixture(params=["floating", "fixed", "mjcf"])
def robot(request, tmp_path):
    file = tmp_path / ("leg.xml" if request.param == "mjcf" else "leg.urdf")
    file.write_text(MJCF if request.param == "mjcf" else URDF)
    model = hn.load(file, floating=request.param == "floating")
    model.set("hip.position", 0.4)
    model.set("knee.position", -0.7)
    return model


def start_of(model):
    from holonom.assembly.model import assemble_model

    assembled = assemble_model(model)
    return assembled.read(POSES, assembled.start)


def limbs_in_base(values):
    poses = np.reshape(values, (3, 7))
    turns = Rotation.from_quat(poses[:, 3:], scalar_first=True)
    back = turns[0].inv()
    return np.r_[back.apply(poses[1:, :3] - poses[0, :3]).ravel(), (back * turns[1:]).as_rotvec().ravel()]


def test_set_takes_the_limbs_along(robot):
    limbs = limbs_in_base(start_of(robot))
    robot.add_parameter("heading", 0.3)
    changes = {"base.position.z": 1, "base.rpy": [0.5, -0.2, 1], "base.position": [1, 2, 3], "base.rpy.z": "heading"}
    for path, value in (changes | {"heading": 2.0}).items():
        robot.set(path, value)
        np.testing.assert_allclose(limbs_in_base(start_of(robot)), limbs, atol=1e-10)
    wanted = [1, 2, 3, *Rotation.from_euler("xyz", [0.5, -0.2, 2]).as_quat(scalar_first=True)]
    np.testing.assert_allclose(start_of(robot)[:7], wanted, atol=1e-10)
    robot.set("base.quaternion", [0, 2, 0, 0])
    np.testing.assert_allclose(limbs_in_base(start_of(robot)), limbs, atol=1e-10)


@pytest.mark.parametrize("robot", ["mjcf"], indirect=True)
def test_a_sweep_takes_the_limbs_along(robot):
    values = {"base.position.z": [1, 2], "base.rpy.0": [0.2, -1], "base.rpy.1": [0.1, 0.5], "base.rpy.2": [3, 1]}
    runs = hn.sweep(robot, values, until=1e-3, every=1e-3, columns=POSES, workers=1, progress=False)
    for run in range(2):
        alone = robot.copy()
        for path, listed in values.items():
            alone.set(path, listed[run])
        found = [runs[name][run, 0] for name in POSES]
        np.testing.assert_allclose(found[:3], start_of(alone)[:3], atol=1e-10)
        np.testing.assert_allclose(limbs_in_base(found), limbs_in_base(start_of(robot)), atol=1e-10)


def test_a_simulator_and_an_including_file_take_the_limbs_along(tmp_path):
    (tmp_path / "leg.urdf").write_text(URDF)
    (tmp_path / "lifted.toml").write_text(
        'include = { file = "leg.urdf", floating = true }\n[bodies.base]\nposition = [0, 0, 1]\n'
    )
    sim = hn.Simulator(hn.load(tmp_path / "lifted.toml"))
    assert sim.q_names[0] == "base.x"  # though the file lists the foot first
    assert sim["leg.z"] == pytest.approx(0.8)
    sim["base.z"] = 3
    assert (sim["leg.x"], sim["leg.z"]) == pytest.approx((0.1, 2.8))


def test_a_snapshot_of_release_0_1_goes_on_with_the_base_moved_alone(robot):
    """That release changed just the keys that were named."""
    then = robot.copy()
    then._restate("bodies", "base", {"position": (0, 0, 2)})
    then._restate("bodies", "leg", {"position": (0.2, *robot.bodies["leg"].position[1:])})
    snapshot = Snapshot({"t": 0, "model": fingerprint(then), "name": "leg"}, {})
    robot.set("base.position.z", 2)
    robot.set("leg.position.x", 0.2)
    with pytest.warns(hn.HolonomWarning, match="left the rest of the robot behind"):
        assert open_snapshot(snapshot, robot)[1].bodies == then.bodies != robot.bodies


def test_a_limb_moves_alone(robot):
    base, foot = robot.bodies["base"], robot.bodies["foot"]
    robot.set("leg.position.x", 0.15)
    assert (robot.bodies["base"], robot.bodies["foot"]) == (base, foot)


@pytest.mark.parametrize(
    ("path", "words"),
    [("base.position", "base.position.x"), ("base.z", "name base.position.z"), ("hip.type", "not a number")],
)
def test_what_a_sweep_cannot_vary_is_explained(robot, path, words):
    with pytest.raises(hn.InputError, match=words) as caught:
        hn.sweep(robot, {path: [1, 2]}, until=1)
    assert "what is varied" not in str(caught.value)
