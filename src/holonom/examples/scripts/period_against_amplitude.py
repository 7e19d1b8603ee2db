"""A script: the pendulum's period against its amplitude, beside the small-angle and exact values"""

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.special import ellipk

import holonom as hn

model = hn.load("pendulum")  # its length and gravity are 1
amplitudes = np.arange(10, 171, 20)
periods = []
for amplitude in amplitudes:
    model.set("theta0", np.radians(amplitude))
    periods.append(hn.simulate(model, until=60, every=0.02, tol=1e-11, columns=["bob.x"]).period("bob.x"))


def exact(degrees: ArrayLike) -> np.ndarray:
    return 4 * ellipk(np.sin(np.radians(degrees) / 2) ** 2)


print("amplitude  simulated      exact  small-angle")
for amplitude, period in zip(amplitudes, periods, strict=True):
    print(f"{amplitude:8}°  {period:9.6f}  {exact(amplitude):9.6f}  {2 * np.pi:11.6f}")

figure = Figure(layout="constrained")
axes = figure.subplots()
axes.plot(np.arange(176), exact(np.arange(176)), label="exact")
axes.axhline(2 * np.pi, color="gray", linestyle="--", label="small-angle")
axes.plot(amplitudes, periods, "o", label="simulated")
axes.set(xlabel="amplitude (°)", ylabel="period (s)")
axes.legend()
figure.savefig("period-against-amplitude.png")
print("Wrote period-against-amplitude.png")
