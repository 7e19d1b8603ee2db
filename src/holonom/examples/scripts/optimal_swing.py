"""A script: optimal control with the equations exported to CasADi"""

import casadi as ca

import holonom as hn

model = hn.Model(dimensions=2, gravity=[0, -9.81])
model.add_body("rod", mass=1, shape={"type": "rod", "length": 1}, position=[0, -0.5], angle="90 deg")
model.add_joint("pivot", "revolute", between=["ground", "rod"], at=[0, 0])
exported = hn.to_casadi(model, inputs=["pivot.effort"])

steps, h, problem = 60, 0.05, ca.Opti()
x, u = problem.variable(len(exported.states), steps + 1), problem.variable(steps)
for k in range(steps):  # collocation at the middle of each step
    rate = exported.dynamics((k + 0.5) * h, (x[:, k] + x[:, k + 1]) / 2, u[k], exported.p0)
    problem.subject_to(x[:, k + 1] == x[:, k] + h * rate)
problem.subject_to([x[:, 0] == exported.x0, x[:, -1] == [ca.pi, 0], problem.bounded(-3, u, 3)])
problem.minimize(h * ca.sumsqr(u))
problem.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes"})

torques = problem.solve().value(u)
print(f"It swings up in 3 s with at most {abs(torques).max():.2f} N m. Lifting it would take 4.9.")
