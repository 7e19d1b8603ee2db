"""What the equations are like at the start: redundant rows and singular masses."""

import numpy as np

from holonom.assembly.newton import Newton
from holonom.assembly.sparse import close_pose
from holonom.errors import InputError
from holonom.system.manifold import Manifold
from holonom.system.redundancy import Redundancy

# It stops early on purpose: were the start the only solution, Newton's method would creep back to it.
_ROUGHLY = Newton(goal=2e-9)


def find_redundancy(manifold: Manifold, y: np.ndarray) -> Redundancy:
    """The rank is taken at a pose nearby as well, since at a singular pose rows repeat that elsewhere don't."""
    saddle = manifold.equations.saddle
    manifold.mask[:] = 1
    if not saddle.data.loop_count:
        return Redundancy(0, manifold.mask.copy(), [y])
    found = _choose(manifold, y)
    if found.count:
        manifold.mask[:] = manifold.equations.numbering.holonomic
        manifold.factor(y)
        shove = np.random.default_rng(0).normal(size=len(manifold.unit)) * manifold.unit
        move = manifold.solve(0.0, manifold.momenta(shove))
        if manifold.size(move) > 1e-6:
            pushed = manifold.moved(y, move * 0.05 / manifold.size(move))
            nearby, closed = close_pose(manifold, pushed, newton=_ROUGHLY)
            generic = _choose(manifold, nearby)
            if closed and generic.count < found.count:
                found = Redundancy(generic.count, generic.mask, [y], singular_start=True)
            if closed:
                found.poses.append(nearby)
    manifold.mask[:] = found.mask
    saddle.data.redundant = found.count
    return found


def _choose(manifold: Manifold, y: np.ndarray) -> Redundancy:
    saddle = manifold.equations.saddle
    manifold.run(manifold.equations.matrices, y)
    saddle.data.redundant = -1
    count = saddle.chooser()(0.0, manifold.values)
    return Redundancy(count, manifold.mask.copy(), [y])


def unheld_node(manifold: Manifold, y: np.ndarray) -> tuple[int, bool] | None:
    """A node that can move with no inertia to resist it, and whether that motion is a turn."""
    equations, layout = manifold.equations, manifold.layout
    if not equations.weights.deficient.any():
        return None
    manifold.factor(y)
    data = equations.saddle.data
    speeds = data.pattern.unknown < layout.velocities
    unknown, inverse = data.pattern.unknown[speeds], data.inverse[speeds]
    nodes = equations.owners[layout.state.speeds][unknown]
    vanishing = ~(np.abs(inverse) < 1e11 * equations.weights.mobility[unknown])
    if not vanishing.any():
        # By Sylvester's law, M is positive where the rows allow motion if only the rows give negative pivots.
        if equations.weights.negative.any() and np.count_nonzero(data.inverse < 0) > equations.rows:
            worst = nodes[np.argmax(np.where(inverse < 0, equations.weights.negative[nodes], 0.0))]
            raise InputError(
                f"{equations.mechanism.elements[worst].path}.inertia: its negative moment makes the mass matrix "
                "singular or indefinite, so some motion would have negative energy. Correct its entries."
            )
        return None
    speed = unknown[vanishing.argmax()]
    return int(np.searchsorted(layout.velocity_start, speed, "right")) - 1, speed in equations.weights.spins


def singular_mass(path: str, turning: bool) -> InputError:
    lack, motion = ("inertia", "turn") if turning else ("mass", "move")
    return InputError(
        f"{path}: can {motion} with no {lack} to resist it, so the mass matrix is singular and its acceleration is "
        f"undefined. Give it {lack}, or fix it to another body."
    )
