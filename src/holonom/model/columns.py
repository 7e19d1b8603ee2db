"""Which columns each part has, and what must be known to work each out."""

from holonom.errors import InputError
from holonom.model import parts
from holonom.model.model import Model
from holonom.names import suggest
from holonom.parts.beams.element import BeamElement
from holonom.parts.kind import Force, Kind, force_columns

Owner = parts.Part | str  # what a column belongs to: a part, or one of WHOLE_MODEL
WHOLE_MODEL = ("energy", "momentum", "drift")
CENTER_OF_MASS = "center_of_mass"  # of the whole model too, unless a part has this name
ACCELERATIONS = frozenset({"ax", "ay", "az", "alphax", "alphay", "alphaz", "acceleration"})
REACTIONS = frozenset({"fx", "fy", "fz", "tx", "ty", "tz", "effort", "multiplier", "tension", "force", "load"})
CONTACT_FORCES = ("contact_fx", "contact_fy", "contact_fz")  # on a particle or a body
VELOCITY_OF = {"position": "velocity", "angle": "wz", "x": "vx", "y": "vy", "z": "vz"}
_UNITS = {
    **dict.fromkeys(("x", "y", "z", "length", "gap", "distance"), "m"),
    **dict.fromkeys(("vx", "vy", "vz", "rate"), "m/s"),
    "power": "W",
    **dict.fromkeys(("ax", "ay", "az"), "m/s²"),
    **dict.fromkeys(("angle", "turn", "roll", "pitch", "yaw"), "rad"),
    **dict.fromkeys(("wx", "wy", "wz"), "rad/s"),
    **dict.fromkeys(("alphax", "alphay", "alphaz"), "rad/s²"),
    **dict.fromkeys(("fx", "fy", "fz", "tension", "force", "load", "normal", *CONTACT_FORCES), "N"),
    **dict.fromkeys(("tx", "ty", "tz"), "N m"),
    **dict.fromkeys(("axial", "shear_y", "shear_z"), "N"),
    **dict.fromkeys(("torque", "moment_y", "moment_z"), "N m"),
    "stress": "Pa",
}
_POINT = {size: [prefix + axis for prefix in ("", "v", "a") for axis in "xyz"[:size]] for size in (2, 3)}
_TURNING = {
    2: ["angle", "wz", "alphaz"],
    3: ["qw", "qx", "qy", "qz", "roll", "pitch", "yaw", "wx", "wy", "wz", "alphax", "alphay", "alphaz"],
}
_TURNING_UNITS = {"position": "rad", "velocity": "rad/s", "acceleration": "rad/s²", "effort": "N m"}
_SLIDING_UNITS = {"position": "m", "velocity": "m/s", "acceleration": "m/s²", "effort": "N"}


def suffixes(part: Owner, dimensions: int) -> list[str]:
    """The columns of a part, or of one of WHOLE_MODEL, without the name in front."""
    along, about = ("xy", "z") if dimensions == 2 else ("xyz", "xyz")
    point = list(_POINT[dimensions])
    if isinstance(part, str) and part == CENTER_OF_MASS:
        return point[: 2 * dimensions]
    if isinstance(part, str):
        momentum = [*along, *("l" + axis for axis in about)]
        whole = {"energy": ["kinetic", "potential", "total"], "momentum": momentum, "drift": ["position", "velocity"]}
        return whole[part]
    if isinstance(part, parts.Particle | parts.Probe):
        return point
    if isinstance(part, parts.Body):
        return point + _TURNING[dimensions]
    if isinstance(part, parts.Beam):
        return ["stress"] if part.section else []
    if isinstance(part, BeamElement):
        return part.own_columns(dimensions)
    if isinstance(part, Kind):
        return part.own_columns(dimensions)
    if isinstance(part, parts.Pair):
        return [*force_columns(dimensions), "normal", "gap"]
    return force_columns(dimensions) if isinstance(part, parts.Plane) else []


def all_columns(model: Model) -> list[str]:
    """All but the `contact_columns`, which only a run has."""
    owners: list[tuple[str, Owner]] = [(name, part) for _, name, part in model.parts()]
    owners += [owner for name in model.beams for owner in model._beam_parts.of(name)]
    is_taken = any(name == CENTER_OF_MASS for name, _ in owners) or CENTER_OF_MASS in model.named_pairs
    owners += [(name, name) for name in (WHOLE_MODEL if is_taken else (*WHOLE_MODEL, CENTER_OF_MASS))]
    names = [f"{name}.{suffix}" for name, part in owners for suffix in suffixes(part, model.dimensions)]
    return [*model.states, *names]


def contact_columns(model: Model) -> list[str]:
    """The force of contact on each particle and body, and the columns of the named pairs."""
    axes = CONTACT_FORCES[: model.dimensions]
    names = [f"{name}.{suffix}" for name in (*model.particles, *model.bodies) for suffix in axes]
    pairs = model.named_pairs.items()
    return names + [f"{name}.{suffix}" for name, pair in pairs for suffix in suffixes(pair, model.dimensions)]


def default_columns(model: Model) -> list[str]:
    """Those that a run records unless it is told which. To name a pair is to ask for the columns of contact."""
    return all_columns(model) + (contact_columns(model) if model.named_pairs else [])


def main_positions(model: Model) -> list[str]:
    """The columns that best tell where a mechanism is: its joints and points, or else its bodies."""
    axes = "xyz"[: model.dimensions]
    joints = [f"{name}.position" for name, joint in model.joints.items() if joint.has_position]
    points = [f"{name}.{axis}" for name in (*model.particles, *model.probes) for axis in axes]
    points += [f"{name}.end.{axis}" for name in model.beams for axis in axes]
    return joints + points or [f"{name}.{axis}" for name in model.bodies for axis in axes]


def find_column(model: Model, column: str) -> tuple[str, Owner, str]:
    """The (name, part, suffix) of a column. The part of a whole-model column is its name, and a state has no suffix."""
    if column in model.states:
        return column, model.states[column], ""
    name, _, suffix = column.rpartition(".")
    # A long beam has so many columns that its own are looked for first.
    if model.beams and (piece := _in_beam(model, name, suffix)) is not None:
        return name, piece, suffix
    tables = (model.particles, model.bodies, model.joints, model.forces, model.constraints, model.probes, model.planes)
    owners: list[Owner] = [table[name] for table in (*tables, model.sensors) if name in table]
    if model.beams:
        owners += [table[name] for table in (model.beams, model._beam_parts.elements) if name in table]
    if name in WHOLE_MODEL or (name == CENTER_OF_MASS and not owners and name not in model.named_pairs):
        owners = [name]
    for part in owners:
        if suffix in _every_suffix(part, model.dimensions):
            return name, part, suffix
    if not owners and name in model.named_pairs:
        owners = [pair := model.named_pairs[name]]
        if suffix in suffixes(pair, model.dimensions):
            return name, pair, suffix
    if owners:
        own = [suffix for part in owners for suffix in _every_suffix(part, model.dimensions)]
        raise InputError(f'there is no column "{column}". {name} has: {", ".join(own) or "no columns"}.')
    raise InputError(f'there is no column "{column}". {suggest(column, default_columns(model))}')


def _in_beam(model: Model, name: str, suffix: str) -> parts.Part | None:
    pieces, size = model._beam_parts, model.dimensions
    if (element := pieces.elements.get(name)) is None:
        return None
    if suffix in _POINT[size] or suffix in _TURNING[size]:
        return pieces[name]
    return element if suffix in element.own_columns(size) else None


def _every_suffix(part: Owner, dimensions: int) -> list[str]:
    touches = isinstance(part, parts.Particle | parts.Body)
    return [*suffixes(part, dimensions), *(CONTACT_FORCES[:dimensions] if touches else ())]


def is_gap(model: Model, column: str) -> bool:
    return column.endswith(".gap") and column.removesuffix(".gap") in model.named_pairs


def is_reaction(part: Owner, suffix: str) -> bool:
    if isinstance(part, parts.Pair) or suffix in CONTACT_FORCES:
        return True
    return suffix in REACTIONS and not isinstance(part, Force)


def is_kinematic(part: Owner, suffix: str) -> bool:
    """Whether positions and velocities alone decide the column."""
    return suffix not in ACCELERATIONS and not is_reaction(part, suffix)


def unit_of(part: Owner, suffix: str) -> str:
    if part == "momentum":
        return "kg m²/s" if suffix.startswith("l") else "kg m/s"
    if part in WHOLE_MODEL:
        return "J" if part == "energy" else ""
    if isinstance(part, parts.Joint) and suffix in _TURNING_UNITS:
        return (_TURNING_UNITS if part.turns else _SLIDING_UNITS)[suffix]
    return _UNITS.get(suffix, "")
