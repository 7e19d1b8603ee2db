"""Legged robots of the example-robot-data package stand under a PD law, with their shapes as shipped."""

import sysconfig
import xml.etree.ElementTree as xml
from pathlib import Path

import pytest

import holonom as hn

ROBOTS = Path(sysconfig.get_paths()["purelib"], "cmeel.prefix/share/example-robot-data/robots")
pytestmark = [
    pytest.mark.skipif(not ROBOTS.exists(), reason="it needs the package example-robot-data"),
    pytest.mark.filterwarnings("ignore::holonom.HolonomWarning"),
]


@pytest.mark.parametrize(
    ("urdf", "srdf", "root", "height", "stiffness"),
    [
        ("solo_description/robots/solo12.urdf", "solo_description/srdf/solo.srdf", "base_link", 0.2325, 20),
        ("go2_description/urdf/go2.urdf", "go2_description/srdf/go2.srdf", "base", 0.3352, 200),
    ],
    ids=["solo12", "go2"],
)
def test_a_quadruped_whose_trunk_overlaps_its_legs_stands(urdf, srdf, root, height, stiffness):
    model = hn.load(ROBOTS / urdf, floating=True)
    stance = xml.parse(ROBOTS / srdf).find("group_state")
    pose = {joint.get("name"): float(joint.get("value")) for joint in stance if joint.get("name") != "root_joint"}
    for joint, position in pose.items():
        model.set(f"{joint}.position", position)
    model.add_plane("floor", normal=[0, 0, 1], point=[0, 0, -height])
    model.set_contact(friction=1)
    model.add_controller("hold", hn.pd(pose, stiffness, stiffness / 100))
    run = hn.simulate(model, until=2, dt=1e-3, columns=[f"{root}.z", "floor.fz"])
    weight = 9.81 * sum(float(mass.get("value")) for mass in xml.parse(ROBOTS / urdf).findall("link/inertial/mass"))
    late = run["t"] > 1
    assert run[f"{root}.z"][late] == pytest.approx(0, abs=0.05 * height)
    assert run["floor.fz"][late].mean() == pytest.approx(weight, rel=0.02)
    assert sum(f"pass through each other: {root} with" in note for note in run.summary.notes) == 1
