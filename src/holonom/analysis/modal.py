"""The linear model of a large structure at rest, in its lowest modes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from holonom.analysis.linear import Linear, Origin
from holonom.analysis.lowest_modes import lowest_modes
from holonom.analysis.sparse_equations import SparseEquations
from holonom.assembly.model import assemble_model
from holonom.errors import InputError
from holonom.model.columns import find_column, is_kinematic
from holonom.names import listing
from holonom.system.assembled import AssembledModel

_STEP = 1e-6  # of the central differences, in typical moves or as a share of a parameter


def why_not_in_modes(assembled: AssembledModel, outputs: Sequence[str]) -> str:
    """What the modes can't describe, or nothing."""
    model = assembled.model
    if assembled.start[assembled.cartesian.state.speeds].any():
        return "it is not at rest"
    if model.states:
        return f"it has the states {listing(model.states)}"
    if not assembled.cartesian.numbering.holonomic.all():
        return "it has constraints on velocities"
    if names := [name for name in outputs if not is_kinematic(*find_column(model, name)[1:])]:
        return f"the outputs {listing(names)} are not decided by positions and velocities"
    return ""


def in_modes(
    assembled: AssembledModel,
    count: int,
    inputs: Mapping[str, str],
    outputs: Sequence[str],
    efforts: Mapping[str, float],
) -> Linear:
    """`inputs` gives the joint or the parameter of each. `efforts` are those that hold the pose, by joint."""
    sparse = _at_start(assembled, efforts)
    (matrix, damping, mass), speeds = sparse.slopes(), sparse.speeds
    unit = assembled.cartesian.weights.unit
    modes = lowest_modes(matrix[:speeds, :speeds], mass, matrix[speeds:, :speeds], unit, count)
    if modes.flutters:
        raise InputError("The stiffness is not symmetric and couples the modes into flutter, so none stands still.")
    squares = np.where(np.abs(modes.squares) < modes.noise, 0.0, modes.squares.real)
    shapes = _real_shapes(modes.squares, modes.shapes, mass @ modes.shapes, unit)
    count = len(squares)
    modal_mass = shapes.T @ (mass @ shapes)
    share = np.linalg.solve(modal_mass, shapes.T)  # from forces to the modes' accelerations

    A = np.block([[np.zeros((count, count)), np.eye(count)], [-np.diag(squares), -share @ (damping @ shapes)]])
    B = np.zeros((2 * count, len(inputs)))
    D = np.zeros((len(outputs) or 2 * count, len(inputs)))
    for k, (name, source) in enumerate(inputs.items()):
        push, D[: len(outputs), k] = _by_input(assembled, sparse, name, source, outputs, efforts)
        B[count:, k] = share @ push
    C = _by_modes(assembled, shapes, outputs) if outputs else np.eye(2 * count)
    states = [f"mode{k + 1}.{suffix}" for suffix in ("position", "velocity") for k in range(count)]
    linear = Linear(A, B, C, D, states, list(inputs), list(outputs) or states, modal_mass)
    linear._free, linear._may_whirl = list(range(count)), False
    linear._has_beams = bool(assembled.model.beams)
    linear._origin = Origin(assembled.model, assembled.start, shapes)

    pulls = share @ (mass @ sparse.rates[assembled.cartesian.state.speeds])
    sag = np.abs(pulls) * np.abs(shapes / unit[:, None]).max(axis=0, initial=0)
    linear.steady = bool((sag <= 1e-8 * np.abs(squares) + modes.noise).all())
    return linear


def _at_start(assembled: AssembledModel, efforts: Mapping[str, float]) -> SparseEquations:
    """With the accelerations and the reactions of the starting state."""
    equations, manifold = assembled.cartesian, assembled.manifold
    for joint, effort in efforts.items():
        equations.inputs[equations.layout.effort([joint]).index] = effort
    equations.mask[:] = assembled.redundancy.mask
    manifold.run(equations.accelerations(), assembled.start.copy())
    sparse = SparseEquations(equations)
    sparse.w[: equations.size] = assembled.start
    sparse.multipliers[:] = -manifold.on_rows
    sparse.rates[equations.state.speeds] = manifold.on_speeds
    return sparse


def _real_shapes(squares: np.ndarray, shapes: np.ndarray, momenta: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Rounding may pair the copies of a repeated eigenvalue as complex ones, whose two parts are then the shapes."""
    largest = shapes[np.abs(shapes / unit[:, None]).argmax(axis=0), np.arange(len(squares))]
    phases = np.where(squares.imag < 0, 1j, 1) * np.abs(largest) / largest
    real, real_momenta = (shapes * phases).real, (momenta * phases).real
    return real / np.sqrt(np.sum(real * real_momenta, axis=0))


def _by_modes(assembled: AssembledModel, shapes: np.ndarray, outputs: Sequence[str]) -> np.ndarray:
    """C, by central differences."""
    manifold, y = assembled.manifold, assembled.start
    read = partial(assembled.read, outputs)

    def moving(speeds: np.ndarray) -> np.ndarray:
        state = y.copy()
        state[assembled.cartesian.state.speeds] = speeds
        return state

    def slope(place: Callable[[np.ndarray], np.ndarray], shape: np.ndarray) -> np.ndarray:
        step = _STEP / manifold.size(shape)
        return (read(place(step * shape)) - read(place(-step * shape))) / (2 * step)

    places = (lambda move: manifold.moved(y, move), moving)
    return np.array([slope(place, shape) for place in places for shape in shapes.T]).reshape(-1, len(outputs)).T


def _by_input(
    assembled: AssembledModel,
    sparse: SparseEquations,
    name: str,
    source: str,
    outputs: Sequence[str],
    efforts: Mapping[str, float],
) -> tuple[np.ndarray, np.ndarray]:
    """The forces and the outputs for a unit of an input, with the state held."""
    model, equations = assembled.model, assembled.cartesian
    speeds = equations.state.speeds
    if name == f"{source}.effort":
        place, before = equations.layout.effort([source]).index, sparse.residual()
        step = 1.0 + np.abs(before[speeds]).max()
        equations.inputs[place] += step
        push = (before - sparse.residual())[speeds] / step
        equations.inputs[place] -= step
        return push, np.zeros(len(outputs))
    value, sides = float(model.parameters[source]), []
    step = _STEP * abs(value) or 1e-3
    for sign in (1, -1):
        changed = model.copy()
        changed.set(source, value + sign * step)
        other = assemble_model(changed)
        twin = _at_start(other, efforts)
        twin.w[:], twin.rates[:] = sparse.w, sparse.rates
        sides.append((twin.residual(), other.read(outputs, assembled.start)))
    (above, high), (below, low) = sides
    if np.abs(above - below)[equations.size :].max(initial=0) > 0:
        raise InputError(
            f"inputs: {name} moves a joint, which the lowest modes can't follow. Use a force or an effort."
        )
    return (below - above)[speeds] / (2 * step), (high - low) / (2 * step)
