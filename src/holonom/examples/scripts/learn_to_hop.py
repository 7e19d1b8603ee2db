"""A script: Gymnasium's hopper learns to hop, and is filmed (needs Gymnasium)"""

from importlib.resources import files
from typing import Any

import numpy as np
from PIL import Image

import holonom as hn

model = hn.load(str(files("gymnasium") / "envs/mujoco/assets/hopper.xml"))
JOINTS = ["rootz", "rooty", "thigh_joint", "leg_joint", "foot_joint"]
SEEN = ["1", "5 * (rootz.position - 1.25)", "5 * rooty.position", *(f"2 * {joint}.position" for joint in JOINTS[2:])]
SEEN += ["rootx.velocity / 2", "rootz.velocity / 2", *(f"{joint}.velocity / 5" for joint in JOINTS[1:])]
PERIOD, STEPS, CROWD = 0.016, 250, 256
task: dict[str, Any] = {
    "observations": SEEN,
    "reward": "0.1 + min(rootx.velocity, 1.5)",
    "terminated": "max(0.8 - rootz.position, abs(rooty.position) - 0.4)",  # it has fallen
    "randomize": {f"{joint}.velocity": (-0.02, 0.02) for joint in JOINTS},
    "period": PERIOD,
    "dt": 0.004,
}
env = hn.make_vector_env(model, CROWD, "controls", **task)


def play(policies: np.ndarray, seed: int) -> np.ndarray:
    """The total reward of one episode under each linear policy."""
    (seen, _), totals, is_up = env.reset(seed=seed), np.zeros(CROWD), np.ones(CROWD, bool)
    for _ in range(STEPS):
        seen, reward, fallen, *_ = env.step(np.einsum("nij,nj->ni", policies, seen))
        totals += reward * is_up
        is_up &= ~fallen
    return totals


# The cross-entropy method: keep the best of a crowd of policies, and draw the next crowd around them.
rng = np.random.default_rng(0)
mean, spread = np.zeros((3, len(SEEN))), np.full((3, len(SEEN)), 0.3)
for generation in range(40):
    crowd = mean + spread * rng.normal(size=(CROWD, *mean.shape))
    totals = play(crowd, generation)
    best = crowd[np.argsort(totals)[-24:]]
    mean, spread = best.mean(axis=0), best.std(axis=0) + 0.06 * 0.92**generation
    if generation % 5 == 4:
        print(f"Generation {generation + 1}: the median reward is {np.median(totals):.0f}.")

# The mean policy plays one more episode, which is filmed at half of its steps.
task["observations"] = [*SEEN, "rootx.position"]
single = hn.make_env(model, "controls", render_mode="rgb_array", **task)
seen, frames, has_fallen = single.reset(seed=0)[0], list[Image.Image](), False
while len(frames) < STEPS // 2 and not has_fallen:
    frames.append(Image.fromarray(single.render()))
    for _ in range(2):
        outcome = single.step(mean @ seen[:-1])
        seen, has_fallen = outcome[0], outcome[2]
frames[0].save("hopper.gif", save_all=True, append_images=frames[1:], duration=2000 * PERIOD, loop=0)
print(f"It hops {seen[-1]:.1f} m in {2 * PERIOD * len(frames):.1f} s. The film is in hopper.gif.")
