"""The legged robots of the package example-robot-data stand for 2 s under a PD law, with their shapes as shipped.

Each holds the stance of its SRDF file. MuJoCo gets the same gains, and the meshes' hulls, and is told to leave out
the bodies that overlap at the start. The error is how far the root has moved, as a share of its height. Bolt and
iCub fall over in MuJoCo under this law, and Alexander and the human have no shapes. The large Romeo's fingers have no
inertia, so both engines refuse it as shipped.
"""

import math
import tempfile
import warnings
import xml.etree.ElementTree as xml
from functools import cache, partial
from importlib.metadata import files
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import trimesh
from measure import G, Row, Timing, timed

import holonom as hn

if TYPE_CHECKING:
    from mujoco import MjData, MjModel, MjSpec

STEP, STEPS = 1e-3, 2000


class Robot(NamedTuple):
    urdf: str  # the end of its path
    srdf: str | None
    height: float  # of the root over the floor, in m
    bend: float = 0.0  # of each knee, in rad, where the file has no stance and straight legs are beyond the limits


ROBOTS = {
    "A1": Robot("a1.urdf", "a1.srdf", 0.2658),
    "ANYmal B": Robot("robots/anymal.urdf", "anymal_b_simple_description/srdf/anymal.srdf", 0.4881),
    "ANYmal B with an arm": Robot("anymal-kinova.urdf", "anymal-kinova.srdf", 0.4881),
    "ANYmal C": Robot("urdf/anymal.urdf", "anymal_c_simple_description/srdf/anymal.srdf", 0.5406),
    "B1": Robot("b1.urdf", "b1.srdf", 0.5277),
    "B1 with an arm": Robot("b1-z1.urdf", "b1-z1.srdf", 0.5277),
    "Centauro": Robot("centauro.urdf", "centauro.srdf", 0.8109),
    "G1": Robot("g1_29dof_rev_1_0.urdf", None, 0.7919),
    "G1 with hands": Robot("g1_29dof_with_hand_rev_1_0.urdf", None, 0.7919),
    "Go1": Robot("go1.urdf", "go1.srdf", 0.2739),
    "Go2": Robot("go2.urdf", "go2.srdf", 0.3352),
    "HyQ": Robot("hyq_no_sensors.urdf", "hyq.srdf", 0.5993),
    "Laikago": Robot("laikago.urdf", None, 0.4392, bend=1.2),
    "Quadruped": Robot("quadruped.urdf", None, 0.3451),
    "Romeo small": Robot("romeo_small.urdf", "romeo_small.srdf", 0.8408),
    "Simple humanoid": Robot("simple_humanoid.urdf", "simple_humanoid.srdf", 0.5),
    "Solo8": Robot("solo.urdf", "solo.srdf", 0.239),
    "Solo12": Robot("solo12.urdf", "solo.srdf", 0.2321),
    "Talos": Robot("talos_reduced.urdf", "talos.srdf", 1.0198),
    "Talos box": Robot("talos_reduced_box.urdf", "talos.srdf", 1.0224),
    "Talos full": Robot("talos_full_v2.urdf", "talos.srdf", 1.0198),
}


@cache
def shipped() -> list[Path]:
    return [Path(path.locate()) for path in files("example-robot-data") or ()]


def located(end: str) -> Path:
    return next(path for path in shipped() if path.as_posix().endswith("/" + end))


def stance(robot: Robot) -> dict[str, float]:
    """The position of each joint that moves on its own."""
    states = xml.parse(located(robot.srdf)).findall("group_state") if robot.srdf else []
    written = {joint.get("name"): joint.attrib["value"] for state in states[:1] for joint in state}
    for leg in ("FR", "FL", "RR", "RL") if robot.bend else ():
        written |= {f"{leg}_thigh_joint": str(robot.bend / 2), f"{leg}_calf_joint": str(-robot.bend)}
    return {
        joint.attrib["name"]: float(written.get(joint.get("name"), 0))
        for joint in xml.parse(located(robot.urdf)).findall("joint")
        if joint.get("type") in ("revolute", "continuous", "prismatic") and joint.find("mimic") is None
    }


def gains(robot: Robot) -> tuple[float, float]:
    """Four times the stiffness that would just balance it as an inverted pendulum, and a damping of 10 ms."""
    masses = xml.parse(located(robot.urdf)).findall("link/inertial/mass")
    stiffness = 4 * sum(float(mass.attrib["value"]) for mass in masses) * G * robot.height
    return stiffness, stiffness / 100


def root_of(robot: Robot) -> str:
    urdf = xml.parse(located(robot.urdf))
    children = {child.get("link") for child in urdf.findall("joint/child")}
    return next(link.attrib["name"] for link in urdf.findall("link") if link.get("name") not in children)


@cache
def simulator(robot: Robot) -> hn.Simulator:
    model, pose = hn.load(located(robot.urdf), floating=True), stance(robot)
    for joint, position in pose.items():
        model.set(f"{joint}.position", position)
    model.add_plane("floor", normal=[0, 0, 1], point=[0, 0, -robot.height])
    model.set_contact(friction=1)
    model.add_controller("hold", hn.pd(pose, *gains(robot)))
    return hn.Simulator(model, dt=STEP)


def holonom(robot: Robot) -> Timing:
    with warnings.catch_warnings(action="ignore", category=hn.HolonomWarning):
        sim = simulator(robot)
        sim.reset()
        seconds = timed(sim.step, STEPS)[0]
    root = root_of(robot)
    return Timing(seconds / STEPS, math.hypot(*(sim[f"{root}.{axis}"] for axis in "xyz")) / robot.height)


def mujoco_spec(robot: Robot, folder: str) -> "MjSpec":
    """MuJoCo can't read every kind of mesh file, so their hulls are written to the folder."""
    import mujoco as mj

    urdf = xml.parse(located(robot.urdf)).getroot()
    urdf[:] = [part for part in urdf if part.tag in ("link", "joint")]
    for link in urdf.findall("link"):
        link[:] = [part for part in link if part.tag != "visual"]
    for k, mesh in enumerate(urdf.findall("link/collision/geometry/mesh")):
        solid = trimesh.load_mesh(located(mesh.attrib["filename"].split("/robots/", 1)[1]))
        solid = solid.convert_units("m") if solid.units else solid
        mesh.set("filename", f"{folder}/{k}.stl")
        solid.convex_hull.export(mesh.get("filename"))
    spec = mj.MjSpec.from_string(xml.tostring(urdf, encoding="unicode"))
    spec.compiler.balanceinertia = True
    spec.compiler.boundmass, spec.compiler.boundinertia = 1e-6, 1e-9
    spec.strippath = False
    spec.option.timestep, spec.option.integrator = STEP, mj.mjtIntegrator.mjINT_IMPLICITFAST
    spec.body(root_of(robot)).add_freejoint()
    spec.worldbody.add_geom(name="floor", type=mj.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], pos=[0, 0, -robot.height])
    pose = stance(robot)
    for joint in spec.joints:
        if joint.name:
            joint.stiffness[0], joint.damping[0] = gains(robot)
            joint.springref = pose.get(joint.name, 0.0)
    return spec


def mujoco_start(model: "MjModel") -> "MjData":
    import mujoco as mj

    data = mj.MjData(model)
    data.qpos[:] = model.qpos_spring
    mj.mj_forward(model, data)
    return data


@cache
def mujoco_model(robot: Robot) -> "MjModel":
    with tempfile.TemporaryDirectory() as folder:
        spec = mujoco_spec(robot, folder)
        model = spec.compile()
        for first, second in np.unique(model.geom_bodyid[mujoco_start(model).contact.geom], axis=0):
            if first != 0 and second != 0:
                spec.add_exclude(bodyname1=model.body(first).name, bodyname2=model.body(second).name)
        return spec.compile()


def mujoco(robot: Robot) -> Timing:
    import mujoco as mj

    model = mujoco_model(robot)
    data = mujoco_start(model)
    seconds = timed(mj.mj_step, model, data, STEPS)[0]
    return Timing(seconds / STEPS, math.hypot(*data.qpos[:3]) / robot.height)


def rows() -> list[Row]:
    return [
        Row(f"{title} stands, a step", "MuJoCo", None, partial(holonom, robot), partial(mujoco, robot), within=0.15)
        for title, robot in ROBOTS.items()
    ]
