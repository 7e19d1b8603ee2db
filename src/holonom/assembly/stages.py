"""The three stages of an assembly, each for a batch of states. No run affects another.

1. `slide_to_nearest`: of the poses that meet the joints, the one nearest to the pose as written.
2. `follow_branch`: from there to the stated joint positions, without a change of assembly branch.
3. `least_energy_change`: the velocities that meet the joints and the stated velocities.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from holonom.assembly.constraints import Constraints, largest
from holonom.assembly.newton import TO_ROUNDING, Newton

# Of some runs and their states: the squared distance d² from the pose as written, and the slope of ½ d².
Distance: TypeAlias = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

_LONGEST_SLIDE = 0.3  # in typical moves
_SHORT_SLIDE = 0.05  # within which the distance is nearly quadratic
_LONGEST_STRIDE = 0.15  # in typical moves, so that Newton's method stays on the assembly branch
_MOST_STRIDES = 20_000
_CORRECTOR = Newton(goal=1e-13, most_steps=12)


def slide_to_nearest(
    constraints: Constraints, y: np.ndarray, distance: Distance, newton: Newton = TO_ROUNDING, most_slides: int = 60
) -> tuple[np.ndarray, np.ndarray]:
    """Slide closed poses along the manifold for as long as that shortens the distance, by projected gradients.

    Returns the poses, and which of them came to rest.
    """
    y = y.copy()
    runs = np.arange(len(y))
    no_change = np.zeros_like(constraints.values(y))
    squares, gradients = distance(runs, y)
    share = np.ones(len(y))  # of the full slide, cut whenever one fails
    stretch = np.ones(len(y))  # a further factor, from the last two slides
    last = np.zeros_like(gradients)  # the last full slide, if it was short and succeeded
    for _ in range(most_slides):
        slide = constraints.select(runs).linearize(y[runs]).solve(no_change[runs], -gradients[runs])
        size = constraints.size(slide)
        at_rest = share[runs] * size < 1e-12
        runs, slide, size = runs[~at_rest], slide[~at_rest], size[~at_rest]
        if not len(runs):
            break
        own = constraints.select(runs)
        stretch[runs] = _secant_stretch(stretch[runs], last[runs] / own.unit, slide / own.unit)
        length = np.minimum(share[runs] * stretch[runs], _LONGEST_SLIDE / size)
        trial, closed = newton.close(own, own.moved(y[runs], slide * length[:, None]))
        trial_squares, trial_gradients = distance(runs, trial)
        nearer = closed & (trial_squares <= squares[runs] * (1 + 1e-12))
        y[runs[nearer]] = trial[nearer]
        squares[runs[nearer]] = trial_squares[nearer]
        gradients[runs[nearer]] = trial_gradients[nearer]
        last[runs] = np.where((nearer & (size < _SHORT_SLIDE))[:, None], slide, 0.0)
        share[runs[~nearer & (stretch[runs] == 1)]] /= 4
    settled = np.ones(len(y), bool)
    settled[runs] = False
    return y, settled


def _secant_stretch(stretch: np.ndarray, last: np.ndarray, slide: np.ndarray) -> np.ndarray:
    """The factor with which the last slide would have left nothing along itself (Barzilai and Borwein 1988).

    It makes up for the curvature of the manifold. It is 1 where there is no last slide.
    """
    square = np.einsum("ij,ij->i", last, last)
    left = np.einsum("ij,ij->i", last, slide) / (square + 1e-300)
    return np.where(square > 0, np.clip(stretch / np.maximum(1 - left, 0.1), 0.5, 1.5), 1.0)


def follow_branch(
    constraints: Constraints, y: np.ndarray, targets: np.ndarray | float, least_stride: float = 1e-9
) -> tuple[np.ndarray, np.ndarray]:
    """Continuation to Φ = targets along one assembly branch. A secant predictor carries it through singular poses.

    Strides are shares of the whole way. Returns the last poses that were reached, and which runs arrived.
    """
    y = y.copy()
    way = targets - constraints.values(y)
    targets = np.broadcast_to(targets, way.shape)
    arrived = ~way.any(axis=1)
    if arrived.all():
        return y, arrived
    tangent = constraints.linearize(y).solve(way)  # the move for the whole way
    done = np.zeros(len(y))
    stride = np.ones(len(y))
    for _ in range(_MOST_STRIDES):
        runs = np.flatnonzero(~arrived & (stride >= least_stride))
        if not len(runs):
            break
        own = constraints.select(runs)
        left = 1 - done[runs]
        longest = _LONGEST_STRIDE / np.maximum(own.size(tangent[runs]), 1e-9)
        step = np.minimum(np.minimum(stride[runs], left), longest)
        on_the_way = targets[runs] - way[runs] * (left - step)[:, None]
        trial, kept = predict_and_correct(own, y[runs], tangent[runs] * step[:, None], on_the_way, _CORRECTOR)
        secant = own.difference(trial, y[runs]) / step[:, None]
        advanced = runs[kept]
        y[advanced] = trial[kept]
        tangent[advanced] = secant[kept]
        done[advanced] += step[kept]
        stride[runs] = np.where(kept, np.maximum(2 * step, least_stride), step / 4)
        arrived |= done > 1 - 1e-14
    return y, arrived


def predict_and_correct(
    constraints: Constraints, y: np.ndarray, move: np.ndarray, targets: np.ndarray, newton: Newton
) -> tuple[np.ndarray, np.ndarray]:
    """One stride of a continuation, and which runs kept to their branch. A large correction means that it was lost."""
    guess = constraints.moved(y, move)
    trial, closed = newton.close(constraints, guess, targets)
    correction = constraints.size(constraints.difference(trial, guess))
    return trial, closed & (correction < np.maximum(0.25 * constraints.size(move), 2e-3))


class Launch(NamedTuple):
    y: np.ndarray  # (runs, size) the states with their new speeds
    lacked: np.ndarray  # (runs,) the largest residual before the change, in typical moves per second
    left: np.ndarray  # (runs,) and after it, which is more than rounding where the rows conflict


def least_energy_change(rates: Constraints, y: np.ndarray, targets: np.ndarray | float = 0.0) -> Launch:
    """Change the speeds by the Δv of least ½ Δvᵀ M Δv that meets G v + g = targets.

    The values of `rates` are G v + g, and its moves change the speeds. They are linear, so one step is exact.
    """
    lacking = targets - rates.values(y)
    launch = Launch(y.copy(), np.zeros(len(y)), np.zeros(len(y)))
    runs = np.flatnonzero(largest(lacking) != 0)
    if len(runs):
        own = rates.select(runs)
        linear = own.linearize(y[runs])
        launched = own.moved(y[runs], linear.solve(lacking[runs]))
        left = np.broadcast_to(targets, lacking.shape)[runs] - own.values(launched)
        launch.y[runs] = launched
        launch.lacked[runs] = largest(lacking[runs] / linear.scales)
        launch.left[runs] = largest(left / linear.scales)
    return launch
