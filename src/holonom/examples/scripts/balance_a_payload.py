"""A script: an arm weighs an unknown payload, and then carries it, with `Dynamics` in a 1 kHz loop"""

import time

import numpy as np

import holonom as hn


def arm(payload: float) -> hn.Model:
    model = hn.Model("arm", gravity=[0, 0, -9.81])
    link = {"type": "capsule", "radius": 0.04, "length": 0.4, "rpy": [0, "90 deg", 0]}
    model.add_body("turret", mass=4, shape={"type": "cylinder", "radius": 0.08, "length": 0.3}, position=[0, 0, 0.15])
    model.add_body("upper", mass=3, shape=link, position=[0.2, 0, 0.3])
    model.add_body("fore", mass=2, shape=link, position=[0.6, 0, 0.3])
    model.add_body("load", mass=payload, shape={"type": "sphere", "radius": 0.05}, position=[0.8, 0, 0.3])
    model.add_joint("waist", "revolute", between=["ground", "turret"], at=[0, 0, 0], axis=[0, 0, 1])
    model.add_joint("shoulder", "revolute", between=["turret", "upper"], at=[0, 0, 0.3], axis=[0, 1, 0], position=-0.8)
    model.add_joint("elbow", "revolute", between=["upper", "fore"], at=[0.4, 0, 0.3], axis=[0, 1, 0], position=1.4)
    model.add_joint("grip", "fixed", between=["fore", "load"], at=[0.8, 0, 0.3])
    return model


sim = hn.Simulator(arm(payload=1.5), dt=1e-3)
robot = hn.Dynamics(arm(payload=0))  # what the controller knows
goal, weight = robot.pose("load", robot.q0)[0], 0.0
errors = []
for step in range(4000):
    if step == 1:
        began = time.perf_counter()  # the first step has compiled
    q, v = sim.q, sim.v
    jacobian = robot.jacobian("load", q)[:3]
    error = goal - robot.pose("load", q)[0]
    # The hand hangs on a spring and a damper. What the spring still carries is weight that the estimate lacks.
    weight += 1e-3 * 1200 * error[2]
    force = 300 * error - 60 * jacobian @ v + [0, 0, weight]
    sim.controls = robot.bias(q, v) + jacobian.T @ force
    sim.step()
    errors.append(np.linalg.norm(error))

payload = weight / 9.81
print(f"The hand sank {1e3 * max(errors):.0f} mm, and is back within {1e3 * errors[-1]:.2g} mm.")
print(f"The payload weighs {payload:.3f} kg. A cycle took {1e6 * (time.perf_counter() - began) / 3999:.0f} µs.")
