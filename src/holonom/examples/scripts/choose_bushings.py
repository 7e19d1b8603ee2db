"""A script: soft or hard bushings for a suspension, judged at a pothole"""

import numpy as np
from matplotlib.figure import Figure

import holonom as hn

figure = Figure(figsize=(8, 9), layout="constrained")
road, ride, harshness, steer = figure.subplots(4, sharex=True)
for radial in ("1 kN/mm", "8 kN/mm"):
    model = hn.load("suspension", {"radial": radial})
    result = hn.simulate(model, start=hn.equilibrium(model))
    distance = model.parameter_values()["speed"] * result["t"]
    # The body rides on a vertical guide, so the guide's side force is what the bushings pass on to the rest of the car.
    shock = result["heave.fx"] / 1e3
    toe = np.degrees(result["wheel.yaw"] - result["wheel.yaw"][0])
    ride.plot(distance, result["body.az"], label=radial)
    harshness.plot(distance, shock)
    steer.plot(distance, toe)
    print(f"{radial}: {abs(shock).max():.2f} kN fore and aft, and the wheel steers by {np.ptp(toe):.2f}°")

road.plot(distance, result["tyre_load.fz"] / 1e3, color="0.3")
road.set(title="A quarter car at 54 km/h, with a pothole at 12 m", ylabel="tyre load (kN)")
ride.set_ylabel("body's acceleration (m/s²)")
ride.legend(title="bushings")
harshness.set_ylabel("force fore and aft (kN)")
steer.set(xlabel="distance (m)", ylabel="toe (°)")
figure.savefig("bushings.png")
