"""Small mechanisms that several tests share."""

from pathlib import Path

import numpy as np

import holonom as hn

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


def random_mechanism(seed, dimensions, bodies=3, loop=False):
    """A tree of random bodies, joints, springs and drives, with a distance joint to close a loop if asked."""
    rng = np.random.default_rng(seed)

    def vector(size=dimensions):
        return rng.uniform(-1, 1, size)

    model, flat, names = hn.Model(dimensions=dimensions, gravity=5 * vector()), dimensions == 2, ["ground"]
    kinds = ["revolute", "prismatic", "spherical", "distance", "fixed", None]
    kinds += [] if flat else ["cylindrical", "screw", "universal", "planar"]
    for i in range(bodies):
        turn = {"angle": 3 * vector()[0]} if flat else {"rpy": 3 * vector()}
        shape = {"type": "box", "size": rng.uniform(0.2, 1, dimensions)}
        model.add_body(
            f"b{i}", mass=rng.uniform(0.5, 2), shape=shape, position=vector(), center_of_mass=vector() / 5, **turn
        )
        kind = kinds[rng.integers(len(kinds))] if i or not loop else "spherical"
        between = list(rng.permutation([names[rng.integers(len(names))], f"b{i}"]))
        keys = {"points": [vector(), vector()]} if kind == "distance" else {"at": vector()}
        if kind in ("prismatic", "cylindrical", "screw", "planar") or (kind == "revolute" and not flat):
            keys["axis"] = vector()
        if kind in ("revolute", "prismatic", "screw"):
            keys |= {"stiffness": 2, "damping": 0.1, "effort": "sin(3 * t)", "armature": 0.05 * rng.integers(2)}
            keys |= {"velocity": None if loop else vector()[0], "pitch": 0.5 if kind == "screw" else None}
        if kind == "universal":
            keys["axes"] = [first := vector(), np.cross(first, vector())]
        if kind is not None:
            model.add_joint(f"j{i}", kind, between=between, **keys)
        names.append(f"b{i}")
    model.add_spring("spring", between=["ground", names[-1]], points=[vector(), vector()], stiffness=9, damping=0.2)
    model.add_force("push", on=names[1], point=vector(), value=vector(), frame="local")
    if loop:
        model.add_joint("strut", "distance", between=["ground", names[-1]], points=[2 * vector(), vector()])
    return model


def assert_same_columns(first, second, tolerance):
    assert first.columns == second.columns
    for name in first.columns:
        scale = 1 + np.abs(first[name]).max()
        np.testing.assert_allclose(first[name], second[name], rtol=0, atol=tolerance * scale, err_msg=name)
