"""Small mechanisms that several tests share."""

from pathlib import Path

import numpy as np

import holonom as hn
from holonom.parts.registry import FORCES, JOINTS, SHAPES

DATA = Path(__file__).parent / "data"
G = 9.81
FORMS = {
    "unrolled": {"coordinates": "cartesian", "options": {"compile": "unrolled"}},
    "looped": {"coordinates": "cartesian", "options": {"compile": "looped"}},
    "joint": {"coordinates": "joint"},
}


def plane_model(dimensions=2, **keys):
    return hn.Model(dimensions=dimensions, gravity=[0, -G, 0][:dimensions], **keys)


def add_rod(model, name, start, end, mass=1.0, length=None):
    """A uniform rod between two points of the x-y plane."""
    start, end = np.array(start, float), np.array(end, float)
    angle = np.arctan2(*(end - start)[::-1])
    turn = {"angle": angle} if model.dimensions == 2 else {"rpy": [0, 0, angle]}
    shape = {"type": "rod", "length": length or np.linalg.norm(end - start)}
    return model.add_body(name, mass=mass, shape=shape, position=[*(start + end) / 2, 0][: model.dimensions], **turn)


def add_hinge(model, name, between, at, **keys):
    axis = {"axis": [0, 0, 1]} if model.dimensions == 3 else {}
    return model.add_joint(name, "revolute", between=between, at=[*at, 0][: model.dimensions], **axis, **keys)


def rod_pendulum(dimensions=2, **keys):
    """A rod of 1 kg and 1 m, level at the start."""
    model = plane_model(dimensions)
    add_hinge(model, "pivot", ["ground", add_rod(model, "rod", (0, 0), (1, 0))], (0, 0), **keys)
    model.add_probe("tip", on="rod", point=[0.5, 0, 0][:dimensions])
    return model


def four_bar(a, b, dimensions=2, mass=1.0, order=range(4), swap=False, **crank):
    """Cranks from (0, 0) to `a` and from (1, 0) to `b`, and a coupler between those."""
    model = plane_model(dimensions)
    for name, start, end in (("crank", (0, 0), a), ("coupler", a, b), ("rocker", (1, 0), b)):
        add_rod(model, name, start, end, mass)
    joints = [("A", "ground", "crank", (0, 0)), ("B", "crank", "coupler", a), ("C", "coupler", "rocker", b)]
    joints.append(("D", "ground", "rocker", (1, 0)))
    for name, first, second, at in (joints[i] for i in order):
        add_hinge(model, name, [second, first] if swap else [first, second], at, **(crank if name == "A" else {}))
    model.add_probe("pin", on="rocker", point=[np.hypot(b[0] - 1, b[1]) / 2, 0, 0][:dimensions])
    return model


def parallelogram(degrees=60, **keys):
    x, y = np.sin(np.radians(degrees)), -np.cos(np.radians(degrees))
    return four_bar((x, y), (x + 1, y), **keys)


def five_bar():
    model = plane_model()
    for name, base, elbow in (("left", (0, 0), (-0.2, 0.35)), ("right", (0.4, 0), (0.6, 0.35))):
        add_hinge(model, name, ["ground", add_rod(model, name, base, elbow)], base)
    for name, elbow in (("left", (-0.2, 0.35)), ("right", (0.6, 0.35))):
        add_hinge(model, f"{name}_elbow", [name, add_rod(model, f"{name}_arm", elbow, (0.2, 0.65))], elbow)
    add_hinge(model, "wrist", ["left_arm", "right_arm"], (0.2, 0.65))
    model.add_probe("tip", on="left_arm", point=[0.25, 0])
    return model


def arm(**keys):
    """Seven joints, about z and y in turn."""
    model, points = hn.Model(gravity=[0, 0, -G]), np.outer(np.arange(8), [0, 0, 0.16])
    bent = [0.2, 0.6, -0.3, 1.0, 0.3, 0.5, 0]
    model.add_chain("link", points, mass=2, inertia=[0.01] * 3, axis=([0, 0, 1], [0, 1, 0]), position=bent, **keys)
    model.add_probe("tip", on="link6", point=[0.08, 0.03, 0])
    return model


def cart_and_poles(tilt=0.0):
    model = plane_model()
    model.add_body("cart", mass=2, inertia=1)
    model.add_joint("track", "prismatic", between=["ground", "cart"], axis=[1, 0])
    add_hinge(model, "lower", ["cart", add_rod(model, "lower", (0, 0), (0, 1))], (0, 0), position=tilt)
    add_hinge(model, "upper", ["lower", add_rod(model, "upper", (0, 1), (0, 2))], (0, 1), position=-tilt / 2)
    return model


def free_fall(**keys):
    model = plane_model()
    model.add_particle("ball", mass=2, position=[0, 1], **keys)
    return model


class Dice:
    """What a kind draws its example from; see `holonom.parts.stages.Dice`."""

    def __init__(self, seed, dimensions):
        self.rng, self.dimensions = np.random.default_rng(seed), dimensions
        self.bodies, self.body, self.scalar_joints = (), "", []

    def vector(self):
        return self.rng.uniform(-1, 1, self.dimensions).tolist()

    def number(self, low, high):
        return self.rng.uniform(low, high)

    def pick(self, kinds):
        """The type and the keys of an example of any of these kinds that fits."""
        examples = [{"type": kind.name, **keys} for kind in kinds if (keys := kind.example(self)) is not None]
        return examples[self.rng.integers(len(examples))]


def add_random_body(model, name, dice):
    turn = {"angle": dice.number(-3, 3)} if model.dimensions == 2 else {"rpy": np.multiply(3, dice.vector())}
    shape, center = dice.pick(kind for kind in SHAPES if kind.has_volume), np.divide(dice.vector(), 5)
    keys = {"mass": dice.number(0.5, 2), "shape": shape, "position": dice.vector(), "center_of_mass": center}
    return model.add_body(name, **keys, **turn)


def random_mechanism(seed, dimensions, bodies=3, loop=False):
    """A tree of the registry's shapes, joints and forces, with a distance joint to close a loop if asked."""
    dice = Dice(seed, dimensions)
    model, names = hn.Model(dimensions=dimensions, gravity=np.multiply(5, dice.vector())), ["ground"]
    for i in range(bodies):
        parent = names[dice.rng.integers(len(names))]
        names.append(add_random_body(model, f"b{i}", dice))
        dice.bodies = dice.rng.permutation([parent, names[-1]]).tolist()
        keys = dice.pick([JOINTS["spherical"]] if loop and i == 0 else JOINTS)
        model.add("joints", f"j{i}", keys | ({"velocity": None} if loop else {}))
        # What would need a contact method leaves its body free.
        if model.joints[f"j{i}"].needs_contact():
            model.remove(f"j{i}")
    dice.bodies, dice.body = ["ground", names[-1]], names[1]
    model.add("forces", "spring", dice.pick([FORCES["spring"]]))
    model.add("forces", "push", dice.pick([FORCES["force"]]))
    model.add("forces", "load", dice.pick(FORCES))
    if loop:
        points = [np.multiply(2, dice.vector()), dice.vector()]
        model.add_joint("strut", "distance", between=dice.bodies, points=points)
    return model


def assert_same_columns(first, second, tolerance):
    assert first.columns == second.columns
    for name in first.columns:
        scale = 1 + np.abs(first[name]).max()
        np.testing.assert_allclose(first[name], second[name], rtol=0, atol=tolerance * scale, err_msg=name)
