"""Large models with many loops, whose reactions or motion have closed forms."""

import numpy as np

import holonom as hn

G = 9.81


def girder(bays, dimensions=2, crossed=False, heavy=1.0):
    """A free lattice along x with unit bays: of two chords in the plane, and of three in space.

    Node `n{i}_{j}` lies on chord j. Those at odd i weigh `heavy`, and the others 1 kg.
    """
    model = hn.Model(dimensions=dimensions, gravity=[0, -G, 0][:dimensions])
    section = [(0,), (1,)] if dimensions == 2 else [(0, -0.5), (0, 0.5), (1, 0)]
    faces = [(0, 1)] if dimensions == 2 else [(0, 1), (1, 2), (2, 0)]
    bars = []
    for i in range(bays + 1):
        for j, point in enumerate(section):
            model.add_particle(f"n{i}_{j}", mass=heavy if i % 2 else 1, position=[i, *point])
        bars += [(i, j, i, k) for j, k in faces]
    for i in range(bays):
        bars += [(i, j, i + 1, j) for j in range(len(section))]
        bars += [(i, j, i + 1, k) for j, k in faces]
        bars += [(i, k, i + 1, j) for j, k in faces if crossed]
    for number, (i, j, k, m) in enumerate(bars):
        model.add_joint(f"bar{number}", "distance", between=[f"n{i}_{j}", f"n{k}_{m}"])
    return model


def add_strut(model, name, node, direction=(0, -1, 0)):
    position = np.array(model.particles[node].position, float)
    foot = position + direction[: len(position)]
    model.add_joint(name, "distance", between=["ground", node], points=[foot, 0 * foot])


def bridge(bays, dimensions=2, **options):
    """A girder on determinate supports. The strut `far` alone carries the far end."""
    model = girder(bays, dimensions, **options)
    model.add_joint("pin", "spherical", between=["ground", "n0_0"], at=model.particles["n0_0"].position)
    add_strut(model, "far", f"n{bays}_0")
    if dimensions == 3:
        add_strut(model, "near", "n0_1")
        add_strut(model, "side", f"n{bays}_0", (0, 0, -1))
    return model


def carousel(bobs, rods=3):
    """A hub that a torque of 1 N m turns, with bobs of 0.1 kg at a radius of 1.2 m. Three rods fix each to it."""
    model = hn.Model(gravity=[0, 0, -G])
    model.add_body("hub", mass=10, inertia=[5, 5, 5])
    model.add_joint("axle", "revolute", between=["ground", "hub"], at=[0, 0, 0], axis=[0, 0, 1], effort=1, velocity=1)
    for i, angle in enumerate(2 * np.pi * np.arange(bobs) / bobs):
        x, y = np.cos(angle), np.sin(angle)
        model.add_particle(f"bob{i}", mass=0.1, position=[1.2 * x, 1.2 * y, -0.5])
        for k, point in enumerate([(x, y, 0), (-y, x, 0), (y, -x, -0.3), (0, 0, -1)][:rods]):
            model.add_joint(f"rod{i}_{k}", "distance", between=["hub", f"bob{i}"], points=[point, [0, 0, 0]])
    return model


def wheel(spokes):
    """A rim of 2 kg on tangent spokes, of which all but three are redundant. A torque of 1 N m turns the hub."""
    model = hn.Model(dimensions=2, gravity=[0, -G])
    model.add_body("hub", mass=1, inertia=0.5)
    model.add_body("rim", mass=2, inertia=1.5)
    model.add_joint("axle", "revolute", between=["ground", "hub"], at=[0, 0], effort=1)
    for i, angle in enumerate(2 * np.pi * np.arange(spokes) / spokes):
        x, y, way = np.cos(angle), np.sin(angle), (-1) ** i
        model.add_joint(
            f"spoke{i}", "distance", between=["hub", "rim"], points=[[-0.2 * way * y, 0.2 * way * x], [x, y]]
        )
    return model


def parallelograms(count, joined):
    """Hinged parallelograms in space, with three redundant rows each. If `joined`, neighbours share a crank.

    The cranks are 1 m long, with 1 kg at their tips, and start 0.5 rad from hanging.
    """
    model = hn.Model(gravity=[0, -G, 0])

    def tip(x):
        return [x + np.sin(0.5), -np.cos(0.5), 0]

    def hinge(name, between, at):
        model.add_joint(name, "revolute", between=between, at=at, axis=[0, 0, 1])

    for i in range(count + 1 if joined else 2 * count):
        model.add_body(f"crank{i}", mass=1, inertia=[1e-2] * 3, position=tip(i))
        hinge(f"pivot{i}", ["ground", f"crank{i}"], [i, 0, 0])
        if i % 2 or (joined and i):
            model.add_body(f"coupler{i}", mass=1, inertia=[0.1] * 3, position=tip(i - 0.5))
            hinge(f"left{i}", [f"crank{i - 1}", f"coupler{i}"], tip(i - 1))
            hinge(f"right{i}", [f"crank{i}", f"coupler{i}"], tip(i))
    return model
