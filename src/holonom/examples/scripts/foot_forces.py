"""A script: the forces on the feet of a trotting robot"""

from matplotlib.figure import Figure

import holonom as hn

PAIRS = {"Front left and rear right": ("fl", "rr"), "Front right and rear left": ("fr", "rl")}

feet = [f"{leg}_shank.contact_fz" for legs in PAIRS.values() for leg in legs]
result = hn.simulate(hn.load("trotting-robot"), columns=["trunk.x", "trunk.z", *feet])
print(f"The robot went {result['trunk.x'][-1]:.2f} m in {result['t'][-1]:g} s")

# In a trot the diagonal pairs of feet take turns. A spike is a foot's impact, spread over one step.
late = result["t"] > 3
figure = Figure(layout="constrained")
panels = figure.subplots(2, sharex=True, sharey=True)
for panel, (title, legs) in zip(panels, PAIRS.items(), strict=True):
    for leg in legs:
        panel.plot(result["t"][late], result[f"{leg}_shank.contact_fz"][late], label=leg)
    panel.set(title=title, ylabel="vertical force (N)")
    panel.legend(loc="upper right")
panels[-1].set_xlabel("t (s)")
figure.savefig("foot-forces.png")
