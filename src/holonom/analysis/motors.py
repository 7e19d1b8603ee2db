"""The motors that `size` is asked about, and the model with their motions on its joints."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from holonom.analysis.freedoms import kinematic
from holonom.analysis.motion_table import smooth_motion
from holonom.assembly.model import assemble_model
from holonom.errors import InputError
from holonom.model.columns import unit_of
from holonom.model.controllers import check_scalar
from holonom.model.model import Model
from holonom.names import listing
from holonom.parts.keys import Written
from holonom.simulation.arguments import number_of


class Motor(NamedTuple):
    joint: str
    motion: Written  # a formula of t, or None
    speed: float | None
    gear: float
    rotor: float


def motors_of(model: Model, joint: object, motion: Written, speed: object, gear: object, rotor: object) -> list[Motor]:
    """Each argument after `joint` is one value for all the joints, or a list with one for each."""
    joints = _driven_joints(model, joint)
    motions = _for_each("motion", motion, joints)
    kinds = [unit_of(model.joints[name], "velocity") for name in joints]
    given = zip(_for_each("speed", speed, joints), kinds, strict=True)
    speeds = [None if x is None else number_of("speed", x, model, unit) for x, unit in given]
    gears = [number_of("gear", x, model) for x in _for_each("gear", gear, joints)]
    # A linear motor's moving part is a mass.
    kinds = ["kg m^2" if model.joints[name].turns or x != 1 else "kg" for name, x in zip(joints, gears, strict=True)]
    given = zip(_for_each("rotor", rotor, joints), kinds, strict=True)
    rotors = [number_of("rotor", x, model, unit) for x, unit in given]
    if 0 in gears or min(rotors) < 0:
        raise InputError("gear can't be zero, and rotor can't be negative. With no gearbox, leave both out.")
    return list(map(Motor, joints, motions, speeds, gears, rotors))


def _driven_joints(model: Model, joint: object) -> list[str]:
    if joint is None:
        joint = [name for name, part in model.joints.items() if part.motion is not None]
    joints: list[Written] = list(joint) if isinstance(joint, list | tuple) else [joint]
    if not joints:
        raise InputError(f"joint: name the one that the motor drives, among {listing(model.joints) or 'none'}.")
    for name in joints:
        if not isinstance(name, str):
            raise InputError(f"joint: {name!r:.60} is not a name. Give a joint's name, or a list of names.")
        check_scalar("joint", model.joints, name)
        if joints.count(name) > 1:
            raise InputError(f"joint: {name} is named twice. Name it once.")
    return joints


def _for_each(key: str, given: Written, joints: Sequence[str]) -> list[Written]:
    if not isinstance(given, list | tuple) and np.ndim(given) == 0:
        return [given] * len(joints)
    if len(given) != len(joints):
        raise InputError(f"{key}: has {len(given)} entries. Give one for all, or one for each of {listing(joints)}.")
    return list(given)


def drive(model: Model, motors: Sequence[Motor], table: object) -> tuple[Model, float | None, list[str]]:
    """The model with the motions on the joints, how long those last if they tell, and notes.

    That is the slowest joint's turn, or the shortest of the measurements.
    """
    driven = model.copy()
    spans: list[float] = []
    notes: list[str] = []
    for joint, motion, speed, _, _ in motors:
        part = model.joints[joint]
        given = [x for x in (motion, table, speed) if x is not None]
        if len(given) > 1 or not (given or part.motion is not None):
            raise InputError(f"Say how {joint} moves, by just one of motion (a formula of t), table and speed.")
        if table is not None:
            motion, span, said = smooth_motion(table, joint, unit_of(part, "position"), by_name=len(motors) > 1)
            spans.append(span)
            notes += [note for note in said if note not in notes]
        elif speed is not None:
            assembled = assemble_model(kinematic(model))
            motion = f"{float(assembled.read([f'{joint}.position'], assembled.start)[0])!r} + {speed!r} * t"
            spans += [math.tau / abs(speed)] if speed and part.repeats else []
        elif callable(motion):
            motion = _of_time(motion)
        if given:
            driven.update("joints", joint, {"motion": motion, "effort": None, "position": None, "velocity": None})
            if part.effort is not None:
                notes.append(f"The motor takes the place of {joint}'s own effort.")
        if part.limits is not None:
            driven.update("joints", joint, {"limits": None, "restitution": None})  # no stop holds a prescribed motion
    driven._run = type(model.run)()
    return driven, (max if table is None else min)(spans, default=None), notes


def _of_time(formula: Written) -> Written:
    return lambda t, _state: formula(t)
