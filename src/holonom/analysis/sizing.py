"""`size`: what a motor must deliver for a prescribed motion, and what the bearings and the frame must bear."""

import math
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.polynomial import polynomial

from holonom.analysis.charts import state_from_columns
from holonom.analysis.freedoms import Freedoms, kinematic
from holonom.analysis.motors import Motor, drive, motors_of
from holonom.analysis.travel import vanishing_points
from holonom.assembly.model import assemble_model
from holonom.equations.mechanism import Mechanism
from holonom.errors import InputError, tell
from holonom.linalg import algebra as alg
from holonom.model.columns import all_columns, find_column, is_kinematic, unit_of
from holonom.model.model import Model, require_model
from holonom.model.parameters import evaluate
from holonom.names import listing
from holonom.parts.element import Node
from holonom.parts.keys import Written
from holonom.simulation.arguments import number_of
from holonom.simulation.result import Result
from holonom.simulation.run import simulate
from holonom.simulation.summary import Summary
from holonom.simulation.table import Table
from holonom.switching.running import KINK

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROWS = 1440
_MOST_BEARINGS_NAMED = 8  # in a plot's legend
_EFFORTS = {"N m": "motor torque", "N": "motor force"}
_UNSTRAINED = (
    "The beams start free of stress, so the figures include the vibration of that sudden start. For steady running, "
    "give them damping and a longer until, and read the last cycle."
)
_Columns = dict[str, tuple[np.ndarray, str]]  # the values and the unit of each


class Sizing(Table):
    """Columns: the joint's motion and `.effort`; `motor.torque`, `.speed` and `.power`, on the motor's side;
    `JOINT.load`, the size of the force in each bearing, which for a slider is that across its axis; and
    `shaking.fx .fy .fz .force`, of inertia on the frame.

    `peak` and `rms` are of the motor's torque. `unbounded` gives the position at which a bearing's load has no bound.

    With several `joints`, each has its own `JOINT.motor.torque`, `.speed` and `.power`, `motor.power` is their sum, and
    `peak` and `rms` are dictionaries by joint. `joint` is the first, whose position `unbounded` gives.
    """

    joint: str
    joints: list[str]
    summary: Summary
    unbounded: dict[str, float]
    notes: list[str]

    @property
    def peak(self) -> float | dict[str, float]:
        return self._of_torques(self.peak_of)

    @property
    def rms(self) -> float | dict[str, float]:
        return self._of_torques(self.rms_of)

    def peak_of(self, column: str) -> float:
        if column.endswith(".load") and column.removesuffix(".load") in self.unbounded:
            return math.inf
        return float(np.abs(self[column]).max())

    def rms_of(self, column: str) -> float:
        return math.inf if self.peak_of(column) == math.inf else math.sqrt(self._mean(self[column] ** 2))

    def __repr__(self) -> str:
        shown = []
        for joint, motor in self._motors.items():
            shown += [f"{joint}.effort", f"{motor}.torque", f"{motor}.speed", f"{motor}.power"]
        shown = list(dict.fromkeys([*shown, "motor.power", *self._loads, "shaking.force"]))
        width, units = max(map(len, shown)), dict(zip(self.columns, self._units, strict=True))
        lines = [f"{self._title}, over {self['t'][-1]:.6g} s", f"{'':<{width}}  {'peak':>11}  {'RMS':>11}"]
        for name in shown:
            figures = ("unbounded" if x == math.inf else f"{x:.6g}" for x in (self.peak_of(name), self.rms_of(name)))
            more = f" (peak {self.peak_of(name) * 60 / math.tau:.5g} rpm)" if units[name] == "rad/s" else ""
            if units[name] == "W":
                peak = self.peak_of(name) or 1.0
                more = f" (mean {round(self._mean(self[name]) / peak, 7) * peak + 0.0:.5g} W)"
            lines.append(f"{name:<{width}}  " + "  ".join(f"{x:>11}" for x in figures) + f"  {units[name]}{more}")
        return "\n".join(lines + [f"note  {note}" for note in self.notes])

    def plot(self, *columns: str, x: str | None = None, file: str | os.PathLike[str] | None = None) -> "Figure":
        """Torque, power, bearing loads and shaking force: against the position if that never reverses, or else time."""
        if columns or x:
            return super().plot(*columns, x=x, file=file)
        from holonom.plots import figures

        across = self._curve(f"{self.joint}.position")
        across = across if abs(np.sign(np.diff(across.values)).mean()) == 1 else self._curve("t")
        across = across._replace(values=np.degrees(across.values), unit="°") if across.unit == "rad" else across
        loads = sorted(self._loads, key=lambda name: -np.median(self[name]))
        named, others = loads[:_MOST_BEARINGS_NAMED], loads[_MOST_BEARINGS_NAMED:]
        figure, axes = figures.new_figure(4, file is None, 9.0)
        torques = [f"{motor}.torque" for motor in self._motors.values()]
        powers = list(dict.fromkeys([*(f"{motor}.power" for motor in self._motors.values()), "motor.power"]))
        labels = (
            " or ".join(dict.fromkeys(_EFFORTS[self._curve(name).unit] for name in torques)),
            "power",
            "bearing load",
            "shaking force",
        )
        shaking = [name for name in self.columns if name.startswith("shaking.f") and len(name) == 10]
        for panel, label, names in zip(axes, labels, (torques, powers, named, shaking), strict=True):
            lines = [panel.plot(across.values, self[name], **figures.line_style(k))[0] for k, name in enumerate(names)]
            units = dict.fromkeys(self._curve(name).unit for name in names)
            panel.set_ylabel(figures.label_of(label, " or ".join(units)))
            panel.margins(x=0)
            if names == ["motor.torque"]:
                peak, rms = self.peak_of(names[0]), self.rms_of(names[0])
                lines += [panel.axhline(rms, color="C1", linestyle="--", linewidth=1)]
                names = [f"peak {peak:.4g}", f"RMS {rms:.4g}"]
            elif names is torques:
                shown = zip(self.joints, torques, strict=True)
                names = [f"{joint}: peak {self.peak_of(x):.4g}, RMS {self.rms_of(x):.4g}" for joint, x in shown]
            elif names is powers and len(powers) > 1:
                names = [*self.joints, "all motors"]
            if names is named and others:
                grey = [panel.plot(across.values, self[name], color="0.7", zorder=1)[0] for name in others]
                lines += grey[:1]
                names = [*named, f"{len(others)} more"]
            if len(names) > 1:
                figures.add_legend(
                    panel, lines, [name.removesuffix(".load").removeprefix("shaking.") for name in names]
                )
        if self.unbounded:
            axes[2].set_ylim(0, 2.5 * max(np.percentile(self[name], 80) for name in loads))
        return figures.finish(figure, self._title, figures.label_of(across.name, across.unit), file)

    @property
    def _title(self) -> str:
        return f"{self.name}: {listing(self.joints)}"

    @property
    def _motors(self) -> dict[str, str]:
        return _motor_names(self.joints)

    def _of_torques(self, figure: Callable[[str], float]) -> float | dict[str, float]:
        found = {joint: figure(f"{motor}.torque") for joint, motor in self._motors.items()}
        return found if len(found) > 1 else found[self.joint]

    @property
    def _loads(self) -> list[str]:
        return [name for name in self.columns if name.endswith(".load")]

    def _mean(self, values: np.ndarray) -> float:
        return float(np.trapezoid(values, self["t"]) / self["t"][-1])


def size(
    model: Model,
    joint: str | Sequence[str] | None = None,
    *,
    motion: Written = None,
    table: object = None,
    speed: float | Sequence[float] | None = None,
    until: float | None = None,
    every: float | None = None,
    gear: float | Sequence[float] = 1.0,
    rotor: float | Sequence[float] = 0.0,
) -> Sizing:
    """Drive a joint by its own motion, or by a `motion` formula, a measured `table`, or at a steady `speed` for a turn.

    `gear` is the motor's radians for each radian or metre of the joint, and `rotor` the inertia on the motor's side.
    With a list of joints each has a motor, and `motion`, `speed`, `gear` and `rotor` may be lists in the same order.
    """
    require_model(model)
    motors = motors_of(model, joint, motion, speed, gear, rotor)
    driven, span, notes = drive(model, motors, table)
    first = motors[0].joint
    if (length := next((x for x in (until, span, model.run.until) if x is not None), None)) is None:
        raise InputError("until: say how long the motion lasts, such as --until 2.")
    until = number_of("until", length, model, "s")
    mechanism = assemble_model(driven).mechanism
    nodes = mechanism.nodes[:-1]
    for node in nodes:
        driven.add_probe(f"{node.name} centre of mass", on=node.name, point=node.center[: model.dimensions])
    sliders = _mark_slider_axes(driven, mechanism)
    wanted = [
        name
        for name in all_columns(driven)
        if name.rpartition(".")[2] not in ("roll", "pitch", "yaw", "alphax", "alphay", "alphaz")
    ]
    result = simulate(driven, until, every=until / _ROWS if every is None else every, columns=wanted)
    warnings = [warning for motor in motors for warning in _about_limits(result, model, motor.joint)]
    unbounded = _mend_singular_rows(result, driven, first)
    columns = _motor_columns(result, model, motors) | _load_columns(result, model, nodes, sliders)
    values, units = zip(*columns.values(), strict=True)
    found = Sizing(model.name, list(columns), np.column_stack(values), units)
    found.joint = first
    found.joints = [motor.joint for motor in motors]
    found.summary = result.summary
    found.unbounded = unbounded
    if unbounded:
        warnings.append(_about_unbounded(unbounded, columns[f"{first}.position"][1]))
    tell(warnings)
    notes += [note for note in result.summary.notes if KINK in note]
    notes += [_UNSTRAINED] if model.beams else []
    notes += _about_impacts(result)
    found.notes = notes + warnings + _about_shared_loads(result.not_unique) + result.summary.warnings
    return found


def _about_limits(result: Result, model: Model, joint: str) -> list[str]:
    """A warning if the motion takes the driven joint past its own limits."""
    limits = model.joints[joint].limits
    if limits is None:
        return []
    low, high = evaluate(limits, model.parameter_values())
    position = result[f"{joint}.position"]
    outside = np.maximum(low - position, position - high) > 1e-9
    if not outside.any():
        return []
    return [
        f"joints.{joint}.limits: the motion is past them at t = {result['t'][outside.argmax()]:.3g}, and the loads "
        f"leave the stop out. Keep it within {low:g} to {high:g}, or widen the limits."
    ]


def _about_impacts(result: Result) -> list[str]:
    """A hard impact has an impulse and no force, so no column holds it."""
    if not result.summary.contact_events:
        return []
    events = result.contact_events
    impacts = np.flatnonzero(events["kind"] == "impact")
    if not len(impacts):
        return []
    first = impacts[0]
    return [
        f"The run has impacts, the first of {events['first'][first]} at t = {events['t'][first]:.3g}. The figures "
        "leave out the blows of hard contact, stops and backlash. For those, read contact_events of simulate."
    ]


def _motor_names(joints: Sequence[str]) -> dict[str, str]:
    """What the columns of each joint's motor start with."""
    return {joint: f"{joint}.motor" if len(joints) > 1 else "motor" for joint in joints}


def _motor_columns(result: Result, model: Model, motors: Sequence[Motor]) -> _Columns:
    own = ["t", *(f"{m.joint}.{key}" for m in motors for key in ("position", "velocity", "acceleration", "effort"))]
    columns = {name: (result[name], result._units[result._index[name]]) for name in own}
    names = _motor_names([motor.joint for motor in motors])
    for motor in motors:
        joint, gear, name = motor.joint, motor.gear, names[motor.joint]
        is_linear = not model.joints[joint].turns and gear == 1
        torque = result[f"{joint}.effort"] / gear + motor.rotor * gear * result[f"{joint}.acceleration"]
        speed = gear * result[f"{joint}.velocity"]
        columns[f"{name}.torque"] = (torque, "N" if is_linear else "N m")
        columns[f"{name}.speed"] = (speed, "m/s" if is_linear else "rad/s")
        columns[f"{name}.power"] = (torque * speed, "W")
    columns["motor.power"] = (np.sum([columns[f"{name}.power"][0] for name in names.values()], axis=0), "W")
    return columns


def _mark_slider_axes(model: Model, mechanism: Mechanism) -> dict[str, str]:
    """Add a probe for each slider, a metre along its axis from a body's centre of mass. Returns that body by slider."""
    bodies = {}
    for element in mechanism.elements:
        if element.is_joint and element.joint.has_position and not element.joint.turns and element.axes:
            node = mechanism.nodes[max(element.nodes)]  # which is not the ground
            point = alg.add(node.center, node.direction(element.axes[2]))
            model.add_probe(f"{element.name} along its axis", on=node.name, point=point[: model.dimensions])
            bodies[element.name] = node.name
    return bodies


def _load_columns(result: Result, model: Model, nodes: Sequence[Node], sliders: dict[str, str]) -> _Columns:
    axes = "xyz"[: model.dimensions]
    columns: _Columns = {}
    for name in model.joints:
        force = np.array([result[f"{name}.f{k}"] for k in axes])
        if name in sliders:
            # Along the axis act the drive, the spring and the stops, and the bearing takes none of those.
            tip, centre = f"{name} along its axis", f"{sliders[name]} centre of mass"
            axis = np.array([result[f"{tip}.{k}"] - result[f"{centre}.{k}"] for k in axes])
            force -= axis * np.sum(axis * force, axis=0) / np.sum(axis * axis, axis=0)
        load = f"{name}.load"
        columns[load] = (result[load] if load in result.columns else np.linalg.norm(force, axis=0), "N")
    for k in axes:
        momentum_rates = [node.mass * result[f"{node.name} centre of mass.a{k}"] for node in nodes]
        columns[f"shaking.f{k}"] = (-np.sum(momentum_rates, axis=0), "N")
    columns["shaking.force"] = (np.linalg.norm([columns[f"shaking.f{k}"][0] for k in axes], axis=0), "N")
    return columns


def _mend_singular_rows(result: Result, model: Model, joint: str) -> dict[str, float]:
    """Near a singular pose a force goes as c / (t − t₀) plus what is smooth. Returns the bearings whose c is not zero.

    A row at t₀ itself has no one value, so it is given the smooth part.
    """
    has_loops = len(assemble_model(kinematic(model)).cartesian.saddle.entries.loop_rows) > 0
    if not has_loops or len(result["t"]) < 20 or len(model.bodies) > 60 or model.beams:
        return {}
    freedoms = Freedoms(kinematic(model))
    t = result["t"]
    unbounded: dict[str, float] = {}
    layout = freedoms.assembled.cartesian.layout

    def state(row: int) -> list[float]:
        return state_from_columns(freedoms.assembled.mechanism, layout, lambda name: float(result[name][row]))

    states = np.array([state(i) for i in range(len(t))])  # type: ignore[misc]
    weakest = np.array([freedoms.split(y, t=time).weakest for time, y in zip(t, states, strict=True)])
    forces = [k for k, name in enumerate(result.columns[1:], 1) if not is_kinematic(*find_column(model, name)[1:])]
    for moment in vanishing_points(t, weakest):
        offsets = (t - moment) / (t[1] - t[0])
        at_moment = np.abs(offsets) < 0.45
        near = np.argsort(np.where(at_moment, np.inf, np.abs(offsets)))[:10]
        terms = polynomial.polyfit(offsets[near], result._data[near][:, forces] * offsets[near, None], 5)
        for row in np.flatnonzero(at_moment):
            result._data[row, forces] = polynomial.polyval(offsets[row], terms[1:])
        names = [result.columns[k] for k in forces]
        typical = max(
            np.median(np.abs(result[name])) for name in names if unit_of(*find_column(model, name)[1:]) == "N"
        )
        for name, residue in zip(names, terms[0], strict=True):
            owner, _, suffix = name.rpartition(".")
            if owner in model.joints and suffix[0] == "f" and abs(residue) > 1e-2 * typical:
                unbounded.setdefault(owner, float(np.interp(moment, t, result[f"{joint}.position"])))
    return unbounded


def _about_unbounded(unbounded: dict[str, float], unit: str) -> str:
    position = next(iter(unbounded.values()))
    place = f"{math.degrees(position):.4g}°" if unit == "rad" else f"{position:.4g} m"
    return (
        f"The loads on {listing(unbounded)} are unbounded at the singular pose near {place}: rigid links "
        "can't pass it. Add a link that keeps the mechanism on its branch, or keep away from it."
    )


def _about_shared_loads(not_unique: Sequence[str]) -> list[str]:
    columns = (name.rpartition(".") for name in not_unique)
    shared = dict.fromkeys(owner for owner, _, suffix in columns if suffix.startswith(("f", "e")))
    if not shared:
        return []
    return [f"Redundant constraints leave the forces of {listing(shared)} open. These are the least."]
