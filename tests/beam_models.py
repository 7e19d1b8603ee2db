"""Models with beams that several tests share."""

import numpy as np

import holonom as hn

STEEL = {"young": 210e9, "poisson": 0.3, "density": 7850}
RUBBER = {"young": 1e8, "poisson": 0.3, "density": 1100}


def circle(radius):
    return {"type": "circle", "radius": radius}


def rectangle(width, height):
    return {"type": "rectangle", "width": width, "height": height}


def held_beam(end=None, joint="fixed", gravity=None, **keys):
    """The beam `rod`, from the origin, where the joint `root` holds it."""
    origin = [0] * len(keys["points"][0] if end is None else end)
    model = hn.Model(dimensions=len(origin), gravity=gravity)
    model.add_beam("rod", **({} if end is None else {"start": origin, "end": end}), **keys)
    if joint:
        model.add_joint("root", joint, between=["ground", "rod.start"], at=origin)
    return model


def soft_pendulum(elements):
    return held_beam([1, 0], "revolute", [0, -9.81], elements=elements, section=circle(0.0025), **RUBBER)


def point_of(columns, node, axes="xy"):
    return np.array([columns[f"{node}.{axis}"] for axis in axes])
