"""A script: LQR balances a double pendulum on a cart"""

import holonom as hn

model = hn.Model("cart and poles", dimensions=2, gravity=[0, -9.81])
model.add_body("cart", mass=2, shape={"type": "box", "size": [0.4, 0.2]})
model.add_joint("track", "prismatic", between=["ground", "cart"], axis=[1, 0])
for below, name, height in (("cart", "lower", 0), ("lower", "upper", 1)):
    model.add_body(name, mass=1, shape={"type": "rod", "length": 1}, position=[0, height + 0.5], angle="90 deg")
    model.add_joint(name, "revolute", between=[below, name], at=[0, height])

# The regulator is designed about the upright pose, as written, and then meets a tilted one.
law = hn.lqr(model, "track", Q={"track.position": 10}, R=0.01)
model.set("lower.position", 0.1)
model.add_controller("balance", law, period=0.002, limit=200, delay=0.002)

result = hn.simulate(model, until=8)
print("The lower pole ends", result["lower.position"][-1], "rad from upright")
result.plot("track.position", "lower.position", "upper.position", "track.effort", file="balance.png")
