"""A script: a policy learns to swing a cart's pole up, and is then judged under a tighter method (needs Gymnasium)"""

from typing import Any

import numpy as np

import holonom as hn

model = hn.Model("cart and pole", dimensions=2, gravity=[0, -9.81])
model.add_body("cart", mass=1, shape={"type": "box", "size": [0.3, 0.15]})
model.add_body("pole", mass=0.2, shape={"type": "rod", "length": 1}, position=[0, -0.5], angle="90 deg")
model.add_joint("track", "prismatic", between=["ground", "cart"], axis=[1, 0])
model.add_joint("hinge", "revolute", between=["cart", "pole"], at=[0, 0])

task: dict[str, Any] = {
    "actions": {"track": 10},
    "observations": [
        "track.position",
        "track.velocity / 2",
        "sin(hinge.position)",
        "hinge.velocity / 5",
        "cos(hinge.position)",
    ],
    "reward": "(1 - cos(hinge.position))^2 / 4 * exp(-(track.position^2 + hinge.velocity^2) / 4)",
    "randomize": {"hinge.position": (0.1, 0.3), "pole.mass": (0.15, 0.25)},
    "period": 0.04,
    "duration": 8,
}


def play(env: Any, weights: np.ndarray, seed: int) -> np.ndarray:
    """Each member's rewards. Each has a policy of its own: state feedback whose gains depend on the pole's angle."""
    (seen, _), rewards = env.reset(seed=seed), []
    for _ in range(200):
        state, down = seen[:, :4], seen[:, 4]
        schedule = np.column_stack([np.ones(len(seen)), down, down**2, np.exp(-8 * (1 + down))])
        seen, reward, *_ = env.step(10 * np.einsum("ni,nij,nj->n", schedule, weights.reshape(-1, 4, 4), state))
        rewards.append(reward)
    return np.array(rewards)


# The cross-entropy method: keep the best of a crowd of policies, and draw the next crowd around them.
env, rng = hn.make_vector_env(model, 1024, method="rk4", dt=0.02, **task), np.random.default_rng(0)
mean, spread = np.zeros(16), np.ones(16)
for generation in range(40):
    crowd = mean + spread * rng.normal(size=(1024, 16))
    best = crowd[np.argsort(play(env, crowd, generation).sum(axis=0))[-64:]]
    mean, spread = best.mean(axis=0), best.std(axis=0) + 0.3 * 0.93**generation

judge = hn.make_vector_env(model, 200, method="dop853", tol=1e-10, **task)
upright = (play(judge, np.tile(mean, (200, 1)), 1000)[-50:].min(axis=0) > 0.8).mean()
print(f"Under dop853, {upright:.0%} of 200 new starts hold the pole up through the last two seconds.")
