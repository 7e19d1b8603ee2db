"""The damped Newton iteration that closes the joints, for a batch of states. No run affects another."""

from dataclasses import dataclass

import numpy as np

from holonom.assembly.constraints import Constraints, largest

CLOSED = 1e-9  # a residual, in typical moves, below which a joint counts as closed
_LARGEST_TURN = 0.4  # in one step, in rad
_NOISE = 1e-12  # below this misfit, relative to the positions, a step that fails has met rounding


@dataclass(frozen=True)
class Newton:
    """When the iteration stops. Residuals are measured in typical moves."""

    goal: float = 1e-15  # the misfit at which it stops, relative to the magnitude of the positions
    tolerance: float = CLOSED  # the largest residual with which a run that falls short of the goal counts as closed
    most_steps: int = 200
    least_share: float = 1e-4  # it gives up when even this share of a step brings no gain

    def close(
        self, constraints: Constraints, y: np.ndarray, targets: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The states that steps of G u = targets − Φ reach from y, and which of them meet the rows."""
        y = y.copy()
        residual = constraints.values(y) - targets
        targets = np.broadcast_to(targets, residual.shape)
        scales = np.ones_like(residual)
        magnitude = constraints.magnitude(y)
        damping = np.zeros(len(y))
        share = np.ones(len(y))  # of the full step
        runs = np.arange(len(y))  # those that are still iterating
        for _ in range(self.most_steps):
            linear = constraints.select(runs).linearize(y[runs], damping[runs])
            scales[runs] = linear.scales
            before = misfit(residual[runs] / linear.scales)
            is_open = before > self.goal * magnitude[runs]
            if not is_open.all():
                runs, before = runs[is_open], before[is_open]
                if not len(runs):
                    break
                linear = constraints.select(runs).linearize(y[runs], damping[runs])

            own = constraints.select(runs)
            move = linear.solve(-residual[runs])
            turn = np.maximum(largest((move / own.unit)[:, own.turning]), 1e-9)
            trial = own.moved(y[runs], move * np.minimum(share[runs], _LARGEST_TURN / turn)[:, None])
            after = own.values(trial) - targets[runs]
            gained = misfit(after / linear.scales) < before * (1 - 1e-7)
            stalled = ~gained & ((before < _NOISE * magnitude[runs]) | (share[runs] < self.least_share))

            better = runs[gained]
            y[better] = trial[gained]
            residual[better] = after[gained]
            share[better] = np.minimum(2 * share[better], 1.0)
            damping[better] = np.where(damping[better] > 1e-6, damping[better] / 5, 0.0)

            worse = runs[~gained]
            share[worse] /= 2
            damping[worse] = np.clip(10 * damping[worse], 1e-3, 1.0)

            runs = runs[~stalled]
            if not len(runs):
                break
        return y, largest(residual / scales) <= np.maximum(self.tolerance, 100 * self.goal * magnitude)


TO_ROUNDING = Newton()


def misfit(scaled_residual: np.ndarray) -> np.ndarray:
    """The root mean square over the rows, for each run."""
    squares = np.einsum("ij,ij->i", scaled_residual, scaled_residual)
    return np.sqrt(squares / max(1, scaled_residual.shape[1]))
