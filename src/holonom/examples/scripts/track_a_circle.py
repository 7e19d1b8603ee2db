"""A script: operational-space control makes a five-bar robot draw a circle"""

import numpy as np

import holonom as hn

model = hn.load("five-bar")
circle = {"tip.x": "0.1 + 0.08 * sin(4 * t)", "tip.y": "0.62 + 0.08 * cos(4 * t)"}

# The law knows the loop's constraint, so two motors are enough. It runs at 1 kHz, within 60 N m.
law = hn.operational_space(model, circle, ["left", "right"], frequency=60)
model.add_controller("draw", law, period=1e-3, limit=60)

result = hn.simulate(model, until=3)
settled = result["t"] > 0.5
error = np.abs(np.hypot(result["tip.x"] - 0.1, result["tip.y"] - 0.62) - 0.08)[settled].max()
print(f"The tip stays within {error * 1e3:.3f} mm of the circle")
print(f"The largest torque is {np.abs(result['left.effort']).max():.1f} N m")
result.plot_paths("tip", file="circle.png")
