"""`size` with a motor at each of several joints, against the equations of a two-link arm."""

import numpy as np
import pytest
from mechanisms import G, add_hinge, add_rod, plane_model

import holonom as hn

MOTIONS = ["0.4 * sin(3 * t)", "t^2"]


def two_links():
    model = plane_model()
    add_hinge(model, "hip", ["ground", add_rod(model, "thigh", (0, 0), (1, 0))], (0, 0), motion=MOTIONS[0])
    add_hinge(model, "knee", ["thigh", add_rod(model, "shin", (1, 0), (2, 0))], (1, 0), motion=MOTIONS[1])
    return model


def torques(t):
    """Of two uniform rods of 1 kg and 1 m."""
    a, va, aa = 0.4 * np.sin(3 * t), 1.2 * np.cos(3 * t), -3.6 * np.sin(3 * t)
    b, vb, ab = t**2, 2 * t, 2.0
    knee = (1 / 3 + np.cos(b) / 2) * aa + ab / 3 + np.sin(b) / 2 * va**2 + G / 2 * np.cos(a + b)
    hip = (5 / 3 + np.cos(b)) * aa + (1 / 3 + np.cos(b) / 2) * ab - np.sin(b) / 2 * (2 * va * vb + vb**2)
    return hip + 1.5 * G * np.cos(a) + G / 2 * np.cos(a + b), knee


def test_each_motor_has_its_own_torque_and_gear(tmp_path):
    found = hn.size(two_links(), ["hip", "knee"], until=1, gear=[10, 5], rotor=1e-3)
    t = found["t"]
    hip, knee = torques(t)
    np.testing.assert_allclose([found["hip.effort"], found["knee.effort"]], [hip, knee], atol=1e-6)
    np.testing.assert_allclose(found["knee.motor.torque"], knee / 5 + 1e-3 * 5 * 2, atol=1e-6)
    np.testing.assert_allclose(found["motor.power"], found["hip.motor.power"] + found["knee.motor.power"])
    assert found.peak["knee"] == pytest.approx(np.abs(knee / 5 + 0.01).max())
    assert len(found.plot(file=tmp_path / "motors.png").axes[0].lines) == 2


def test_the_command_takes_the_joints_that_have_motions(cli, tmp_path):
    hn.save(two_links(), file := tmp_path / "arm.toml")
    status, shown, _ = cli("size", file, "--until", 1, "--gear", 10, "--gear", 5)
    assert status == 0 and "hip.motor.torque" in shown and "knee.motor.speed" in shown
    assert cli("size", file, "--joint", "hip,knee", "--until", 1, "--gear", 10, "--gear", 5)[1] == shown


@pytest.mark.parametrize(
    ("joints", "keys", "words"),
    [
        (["hip", "hip"], {}, "hip is named twice"),
        (["hip", "knee"], {"gear": [1, 2, 3]}, "gear: has 3 entries.*hip, knee"),
        (["hip", "knee"], {"table": {"t": np.arange(20.0), "angle": np.arange(20.0)}}, 'column "hip.position"'),
    ],
)
def test_mistakes(joints, keys, words):
    with pytest.raises(hn.InputError, match=words):
        hn.size(two_links(), joints, until=1, **keys)
