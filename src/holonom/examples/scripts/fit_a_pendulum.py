"""A script: sensitivities, and a fit of a pendulum to noisy measurements"""

import numpy as np

import holonom as hn

model = hn.load("damped-pendulum")

slopes = hn.sensitivity(model, ["L", "c"], until=20, columns=["bob.x"])
for name in ("L", "c"):
    print(f"bob.x is most sensitive to {name} at t = {slopes['t'][np.abs(slopes['bob.x', name]).argmax()]}")

# Stand-in measurements, with a gap. For a logger's file, give its name in place of the dictionary.
truth = hn.simulate(hn.load("damped-pendulum", {"L": 1.2, "c": 0.07}), until=20, every=0.1)
measured = truth["bob.x"] + np.random.default_rng(0).normal(0, 0.02, len(truth["t"]))
measured[60:80] = np.nan

fitted = hn.fit(model, {"t": truth["t"], "bob.x": measured}, ["L", "c", "theta0"], bounds={"c": (0, None)})
print(fitted)
fitted.plot("fit.png")
