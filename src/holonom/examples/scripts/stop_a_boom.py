"""A script: how fast a hydraulic boom's valve may shut"""

import numpy as np
from matplotlib.figure import Figure

import holonom as hn

model = hn.load("hydraulic-boom")
rest = hn.equilibrium(model)  # the boom settles on the oil that the shut valve traps
print(f"At rest the boom bounces on its oil at {hn.linearize(model, about=rest).frequencies[0]:.2f} Hz")

figure = Figure(figsize=(8, 8), layout="constrained")
speed, cap, rod = figure.subplots(3, sharex=True)
for closing in (0.3, 1.2):
    model.set("closing", closing)
    result = hn.simulate(model, start=rest)
    speed.plot(result["t"], result["load.vy"], label=f"shut in {closing:g} s")
    cap.plot(result["t"], result["cap_pressure"] / 1e5)
    rod.plot(result["t"], result["rod_pressure"] / 1e5)
    sway = np.ptp(result["load.y"][result["t"] > 3.8])
    print(f"Shut in {closing:g} s: up to {result['cap_pressure'].max() / 1e5:.0f} bar, and {1e3 * sway:.1f} mm of sway")

speed.set(title="A boom lifts 500 kg and stops", ylabel="the load's speed (m/s)")
speed.legend()
cap.set_ylabel("cap end (bar)")
rod.set(xlabel="t (s)", ylabel="rod end (bar)")
figure.savefig("boom.png")
