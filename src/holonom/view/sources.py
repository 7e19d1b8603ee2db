"""The motions to show of a model, of results, or of a linear model's modes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from holonom.analysis.comparison import parse_choices
from holonom.analysis.linear import Linear
from holonom.assembly.model import assemble_model
from holonom.assembly.newton import Newton
from holonom.assembly.sparse import close_pose
from holonom.equations.mechanism import Mechanism
from holonom.errors import InputError, SimulationError
from holonom.model.model import Model
from holonom.simulation.recording import Recording
from holonom.simulation.result import Result
from holonom.simulation.run import run_model
from holonom.simulation.settings import resolve_settings
from holonom.simulation.simulator import Simulator
from holonom.system.assembled import AssembledModel
from holonom.view.films import FRAMES_PER_SECOND
from holonom.view.motion import Frame, Motion, StateReader, from_columns, pose_columns
from holonom.view.stress import Stresses

_SHORTEST, _LONGEST = 1.5, 12.0  # seconds on the screen. A run between them plays in real time
_MOST_FRAMES, _MOST_MODES = 15_000, 6
_MODE_STRESS = 1e9  # in Pa: what the largest stress of each mode is drawn as, since a mode has no size
_DEFAULT_TIME = 5.0


def natural_speed(span: float) -> float:
    return span / 5 if span < _SHORTEST else max(1.0, span / _LONGEST)


def frame_times(start: float, end: float, speed: float | None) -> np.ndarray:
    count = math.ceil((end - start) / (speed or natural_speed(end - start) or 1.0) * FRAMES_PER_SECOND - 1e-9)
    if count > _MOST_FRAMES:
        raise InputError(f"That would take {count:,} frames, and the limit is {_MOST_FRAMES:,}. Make speed larger.")
    return np.linspace(start, end, count + 1)


def of_model(
    model: Model, methods: Sequence[Any], speed: float | None, forces: bool, given: Mapping[str, Any]
) -> list[Motion]:
    """A run that fails is shown as far as it got."""
    until = resolve_settings(model, until=given.get("until")).until or _DEFAULT_TIME
    times, motions = frame_times(0.0, until, speed), []
    for label, own in parse_choices(methods, given.get("coordinates") or "cartesian") or [("", {})]:
        keys = {**given, **{key: value for key, value in own.items() if value}, "until": until}
        if "tol" in own and "dt" not in own:
            keys["dt"] = None  # a fixed step would override the method's own tol
        if own.get("options"):
            keys["options"] = {**(given.get("options") or {}), **own["options"]}
        motion = _stepped(model, times, keys) if forces else _simulated(model, times, keys)
        motion.label = label + " (failed)" * (
            bool(label) and any(note.startswith("The run stopped") for note in motion.notes)
        )
        motions.append(motion)
    return motions


def of_results(results: Sequence[Result], model: Model, speed: float | None) -> list[Motion]:
    times, motions = frame_times(0.0, max(result["t"][-1] for result in results), speed), []
    for result in results:
        for name in (name for name in pose_columns(model) if name not in result):
            raise InputError(
                f"The result lacks {name}, so it can't be drawn. Record all columns, or animate the model."
            )
        own, summary = times[times <= result["t"][-1] * (1 + 1e-12)], result.summary
        rows = np.interp(own, result["t"], np.arange(len(result["t"])))
        frames = from_columns(model, result.__getitem__, rows)
        frames = _with_stresses_of_rows(model, result, rows, frames) if model.beams else frames
        label = summary.method + f", {summary.stabilize}" * (summary.stabilize != "none")
        motions.append(Motion(own, frames, label * (len(results) > 1)))
    return motions


def _with_stresses_of_rows(model: Model, result: Result, rows: np.ndarray, frames: list[Frame]) -> list[Frame]:
    """A pose between two rows cuts the corner of a turn, and would show the stress of that."""
    stresses = Stresses(Mechanism(model))
    below, above = (
        np.array([stresses(x.origins, x.turns) for x in from_columns(model, result.__getitem__, whole)])
        for whole in (np.floor(rows), np.ceil(rows))
    )
    blends = below + (rows % 1)[:, None] * (above - below)
    return [frame._replace(stresses=own) for frame, own in zip(frames, blends, strict=True)]


def _with_stresses_of_mode(assembled: AssembledModel, swings: list[np.ndarray], frames: list[Frame]) -> list[Frame]:
    """Those of a small swing, without the preload, and as shares of their largest. A large one stretches the beam."""
    stresses, reader, y = Stresses(assembled.mechanism), StateReader(assembled), assembled.start

    def strains(move: np.ndarray) -> np.ndarray:
        return stresses.strains(*reader.frame(assembled.manifold.moved(y, move))[:2])

    found = np.array([stresses.of_strains(1e3 * (strains(5e-4 * x) - strains(-5e-4 * x))) for x in swings])
    shares = found / np.maximum(found.max(), 100 * stresses.least)
    return [frame._replace(stresses=own * _MODE_STRESS) for frame, own in zip(frames, shares, strict=True)]


def of_modes(linear: Linear) -> tuple[Model, list[Motion]]:
    """The lowest undamped modes, each at a size that is easy to see, and with its joints kept closed."""
    model, y, moves = linear._origin
    assembled = assemble_model(model)
    if not linear.coordinates:
        raise InputError("The model has no freedom, so it has no modes to show.")
    manifold, reader, phases = assembled.manifold, StateReader(assembled), np.arange(40) / 40
    manifold.mask[:], motions = assembled.redundancy.mask * manifold.equations.numbering.holonomic, []
    newton = Newton(goal=1e-8, most_steps=8)
    for k, (frequency, shape) in enumerate(zip(linear.frequencies[:_MOST_MODES], linear.modes.T, strict=False)):
        move = moves @ linear.A[: linear._count, linear._speeds] @ shape
        move *= 0.22 / manifold.size(np.abs(move))
        swings = [(move * np.exp(1j * math.tau * x)).real.copy() for x in phases]
        states = (close_pose(manifold, manifold.moved(y, swing), newton=newton)[0] for swing in swings)
        label = f"mode {k + 1}: " + (f"{frequency:.4g} Hz" if frequency >= 0 else "unstable")
        frames = [reader.frame(state) for state in states]
        motions.append(
            Motion(phases, _with_stresses_of_mode(assembled, swings, frames) if model.beams else frames, label)
        )
    return assembled.model, motions


def _simulated(model: Model, times: np.ndarray, keys: Mapping[str, Any]) -> Motion:
    result, failure, _ = run_model(model, keys, tuple(pose_columns(model)), Recording(model.name, times))
    if isinstance(failure, KeyboardInterrupt):
        raise KeyboardInterrupt
    frames = from_columns(model, result.__getitem__, np.arange(len(result["t"])))
    return Motion(
        result["t"], frames, notes=result.summary.notes + result.summary.warnings + [str(failure)] * bool(failure)
    )


def _stepped(model: Model, times: np.ndarray, keys: Mapping[str, Any]) -> Motion:
    """Contact forces are no columns, so they are read from a simulator."""
    sim = Simulator(model, **{key: value for key, value in keys.items() if key != "until"})
    reader, motion = StateReader(sim._system.assembled), Motion(times, [])
    try:
        for t in times.tolist():
            sim.advance(max(t - sim.t, 0.0))
            motion.frames.append(reader.of(sim, forces=True))
            if sim.stopped_by:
                break
    except SimulationError as error:
        motion.notes.append(str(error))
    motion.times = times[: len(motion.frames)]
    return motion
