"""A script: Gymnasium's hopper learns to hop by random search, and is filmed (needs Gymnasium)"""

from importlib.resources import files
from typing import Any

import numpy as np

import holonom as hn

model = hn.load(str(files("gymnasium") / "envs/mujoco/assets/hopper.xml"))
JOINTS = ["rootz", "rooty", "thigh_joint", "leg_joint", "foot_joint"]
SEEN = [f"{joint}.position" for joint in JOINTS] + [f"{joint}.velocity" for joint in ("rootx", *JOINTS)]
PERIOD, STEPS, DIRECTIONS = 0.008, 750, 32
task: dict[str, Any] = {
    "observations": SEEN,
    "reward": "0.5 + rootx.velocity",
    "terminated": "max(0.8 - rootz.position, abs(rooty.position) - 0.3)",  # it has fallen
    "randomize": {f"{joint}.velocity": (-0.01, 0.01) for joint in JOINTS},
    "period": PERIOD,
    "dt": 0.002,
}
env = hn.make_vector_env(model, 2 * DIRECTIONS, "controls", **task)


def play(policies: np.ndarray, mean: np.ndarray, spread: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """One episode of each linear policy. Returns their total rewards, and all that they saw while they were up."""
    (seen, _), totals = env.reset(seed=seed), np.zeros(len(policies))
    is_up, history = np.ones(len(policies), bool), []
    while is_up.any() and len(history) < STEPS:
        history.append(seen[is_up])
        seen, reward, fallen, *_ = env.step(np.einsum("nij,nj->ni", policies, (seen - mean) / spread))
        totals += reward * is_up
        is_up &= ~fallen
    return totals, np.concatenate(history)


# Augmented random search (Mania, Guy and Recht 2018): try each direction both ways, and step along the best ones.
rng, weights = np.random.default_rng(0), np.zeros((3, len(SEEN)))
mean, spread = np.zeros(len(SEEN)), np.ones(len(SEEN))
best: tuple[float, np.ndarray, np.ndarray, np.ndarray] = (-np.inf, weights, mean, spread)
for generation in range(120):
    directions = rng.normal(size=(DIRECTIONS, *weights.shape))
    totals, history = play(weights + 0.03 * np.concatenate([directions, -directions]), mean, spread, generation)
    if np.median(totals) > best[0]:
        best = (float(np.median(totals)), weights, mean, spread)
    ahead, behind = totals.reshape(2, -1)
    top = np.argsort(np.maximum(ahead, behind))[DIRECTIONS // 2 :]
    weights = weights + 0.03 * np.mean((ahead - behind)[top, None, None] * directions[top], axis=0) / totals.std()
    share = 1 / (generation + 1)
    mean, spread = mean + share * (history.mean(axis=0) - mean), spread + share * (history.std(axis=0) - spread)
    if generation % 20 == 0:
        print(f"generation {generation}: a median reward of {np.median(totals):.0f}")

# The policy becomes a sampled controller of the model, which then runs and is filmed like any other.
_, weights, mean, spread = best
GEAR = 200  # of the file's motors, in N m


def hop(t: float, state: Any) -> Any:
    return GEAR * (weights @ ((np.array([state[name] for name in SEEN]) - mean) / spread))


model.add_controller("policy", hop, JOINTS[2:], period=PERIOD, limit=GEAR)
result = hn.simulate(model, 5, dt=0.002, every=0.02)
print(f"It hops {result['rootx.position'][-1]:.1f} m in 5 s.")
hn.animate(result).save("hopper.gif")
