"""A script: how softly a hoist must start, for its motor, its teeth and its rope"""

from matplotlib.figure import Figure

import holonom as hn

PANELS = {
    "current": "motor current (A)",
    "mesh.force": "tooth force (N)",
    "rope.tension": "rope tension (N)",
    "guide.position": "height (m)",
}

model = hn.load("hoist")
figure = Figure(figsize=(7, 8), layout="constrained")
panels = figure.subplots(len(PANELS), sharex=True)
for ramp in (0.1, 0.3, 0.6):
    model.set("ramp", ramp)
    result = hn.simulate(model, columns=list(PANELS))
    current, teeth, rope = (abs(result[column]).max() for column in ("current", "mesh.force", "rope.tension"))
    print(f"ramp {ramp} s: at most {current:.0f} A, {teeth:.0f} N on the teeth and {rope:.0f} N in the rope")
    for panel, column in zip(panels, PANELS, strict=True):
        panel.plot(result["t"], result[column], label=f"ramp of {ramp} s")

# With no supply the shorted motor brakes, but only while it turns. So the load creeps down: it needs a holding brake.
print(f"At the end the load sinks at {(result['guide.position'][-2] - result['guide.position'][-1]) / 0.002:.3f} m/s")
for panel, label in zip(panels, PANELS.values(), strict=True):
    panel.set_ylabel(label)
panels[0].legend()
panels[-1].set_xlabel("t (s)")
figure.savefig("hoist.png")
