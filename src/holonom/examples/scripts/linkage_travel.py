"""A script: a linkage's travel, dead points and coupler curve, and a robot's inverse kinematics"""

import numpy as np

import holonom as hn

linkage = hn.load("driven-four-bar")
linkage.add_probe("tracer", on="coupler", point=[0.05, 0.15])

turn = hn.travel(linkage, "motor")
print(turn)  # the crank turns fully, and the rocker reverses twice
turn.plot_paths("tracer", file="coupler-curve.png")
print(hn.travel(linkage, "D"))  # driven from the rocker, it locks at those two poses

robot = hn.load("five-bar")
pose = hn.inverse_kinematics(robot, {"tip.x": 0.25, "tip.y": 0.6})
print(pose)

jacobian = hn.jacobian(robot, "tip", ["left", "right"], at=pose)
rates = np.linalg.solve(jacobian, [0.1, 0.0])
print("To move the tip at 0.1 m/s along x, turn the motors at", rates, "rad/s")
