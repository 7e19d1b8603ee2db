"""A script: equilibrium, the efforts that hold a pose, and natural frequencies"""

import numpy as np

import holonom as hn

model = hn.load("five-bar")

rest = hn.equilibrium(model)
print(rest)  # where it sags to, its reactions, and whether it is stable

held = hn.equilibrium(model, hold=["left", "right"])
print("The motors hold the starting pose with", held["left.effort"], "and", held["right.effort"], "N m")

linear = hn.linearize(model, inputs=["left.effort"], outputs=["tip.x"], about=rest)
print(linear.coordinates, "swing at", linear.frequencies, "Hz, in the shapes of these columns:", linear.modes, sep="\n")
print("poles:", linear.eigenvalues)

# M x'' + C x' + K x = F can be simulated as it is: here under a step of 0.1 N m.
load = 0.1 * linear.forcing[:, 0]
step = hn.simulate_linear(linear.mass, linear.damping, linear.stiffness, load, until=60)
print("It settles at", step["x0.position"][-1], "and statics gives", np.linalg.solve(linear.stiffness, load)[0])
