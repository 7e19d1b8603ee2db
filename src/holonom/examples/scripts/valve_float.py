"""A script: the speed at which a valve floats"""

import numpy as np
from matplotlib.figure import Figure

import holonom as hn

model = hn.load("valve-train")
figure = Figure(figsize=(7, 8), layout="constrained")
lift, force, margin = figure.subplots(3)

speeds, least = np.arange(4000, 9001, 1000), []
for rpm in speeds:
    model.set("rpm", rpm)
    result = hn.simulate(model, every=0.1 / rpm, columns=["shaft.position", "guide.position", "nose.normal"])
    angle = np.degrees(result["shaft.position"])
    least.append(result["nose.normal"][(angle > 35) & (angle < 135)].min())
    if rpm in (6000, 9000):
        lift.plot(angle, 1e3 * result["guide.position"], label=f"{rpm} rpm")
        force.plot(angle, result["nose.normal"])

floats = speeds[np.argmax(np.equal(least, 0))]
print(f"The tappet first leaves the cam at {floats} rpm")

lift.set(xlabel="cam angle (°)", ylabel="lift (mm)", xlim=(0, 220))
lift.legend()
force.set(xlabel="cam angle (°)", ylabel="force on the cam (N)", xlim=(0, 220))
margin.plot(speeds, least, "o-", color="C2")
margin.set(xlabel="engine speed (rpm)", ylabel="least force over the nose (N)")
figure.savefig("valve-float.png")
