"""A script: the motor and the bearings that a linkage needs"""

import math

import holonom as hn

model = hn.load("driven-four-bar")
speed = 120 * math.tau / 60  # 120 rpm at the crank

sizing = hn.size(model, "motor", speed=speed, gear=20, rotor=2e-5)
print(sizing)  # peak and RMS of the torque, the power, each bearing's load and the shaking force
sizing.plot(file="sizing.png")
sizing.save("sizing.csv")

# A start from rest: now the rotor's inertia counts, and a higher gear is not always better.
start = f"{speed} * (t - 0.05 * (1 - exp(-t / 0.05)))"
peaks = {}
for gear in (5, 20, 50, 200):
    peaks[gear] = hn.size(model, "motor", motion=start, until=0.5, gear=gear, rotor=2e-5).peak
    print(f"gear {gear:>3}: peak torque {peaks[gear]:.3f} N m")
