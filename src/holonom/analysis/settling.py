"""What the search for an equilibrium needs with compliant contact, which it can't see until the shapes overlap."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from holonom.analysis.freedoms import Freedoms, Numeric
from holonom.contact.compliant_law import EXPONENT, LAW_SIZE, STIFFNESS
from holonom.errors import SimulationError
from holonom.linalg.dense import least
from holonom.system import poses

_FIRST_TRY = 40  # steps
_MOST_STRIDES = 200  # of a move, each too short to pass through a shape
_SOFTEST = 0.01  # the depth under a typical load, over the thinnest shapes' size
_CREEPS = "Compliant friction needs a slip, so it holds nothing at rest."


def settle(freedoms: Freedoms, solve: Callable[..., np.ndarray], nearest: bool) -> np.ndarray:
    """A body that must roll or topple on stiff contact can take only tiny steps, so it settles on soft contact."""
    assert freedoms.contact is not None
    if nearest:
        return solve(nearest)
    with suppress(SimulationError):
        return solve(nearest, most_steps=_FIRST_TRY)
    compliance = freedoms.contact.compliance
    laws = compliance.forces.laws.reshape(-1, LAW_SIZE)
    stiffness, y = laws[:, STIFFNESS].copy(), freedoms.start
    load = np.abs(freedoms.function([freedoms.s.forces])(0.0, y)[0].ravel()) @ freedoms.unit / freedoms.system.length
    depth = _SOFTEST * compliance.thinnest
    try:
        while True:
            laws[:, STIFFNESS] = np.minimum(stiffness, (load or np.inf) / depth ** laws[:, EXPONENT])
            y = solve(nearest, y)
            if (laws[:, STIFFNESS] == stiffness).all():
                return y
            depth /= 10
    except SimulationError as error:
        raise SimulationError(f"{error} {_CREEPS}") from None


def share_before_contact(
    freedoms: Freedoms,
    y: np.ndarray,
    move: np.ndarray,
    close: Callable[[np.ndarray], np.ndarray | None],
    terms: Numeric,
) -> float:
    """How much of a move can be made before contact pushes back along it. `terms` gives the forces first."""
    from scipy.optimize import brentq

    assert freedoms.contact is not None
    compliance = freedoms.contact.compliance
    reach = max(freedoms.system.length, compliance.shapes.node_radii().max())
    strides = math.ceil(freedoms.size(move) * reach / (0.4 * compliance.thinnest)) or 1
    before, end = compliance.depths(y), 1.0
    for end in np.arange(1, min(strides, _MOST_STRIDES) + 1) / strides:
        depths = compliance.depths(freedoms.moved(y, end * move))
        if len(depths) > len(before) or depths.sum() > 4 * before.sum():
            break

    def pull(share: float) -> float:
        state = close(freedoms.moved(y, share * move))
        if state is None:
            return 0.0
        free = freedoms.split(state, rolling=True).free
        way = free @ least(free / freedoms.unit[:, None], move / freedoms.unit)
        return float(terms(0.0, state)[0].ravel() @ way)

    first = pull(0.0)
    if not first > 0 or pull(end) > -0.5 * first:
        return float(end)
    return float(brentq(pull, 0.0, end, xtol=1e-12 * end, disp=False))


def about_friction(freedoms: Freedoms, y: np.ndarray, is_unstable: bool) -> list[str]:
    """A note, if rough shapes touch in a pose that is far from the start, or unstable."""
    assert freedoms.contact is not None
    compliance = freedoms.contact.compliance
    compliance.at(y)
    points = compliance.forces.search.scene.points
    way = freedoms.size(poses.difference(freedoms.assembled.cartesian.layout, y, freedoms.start))
    if (way < 0.1 and not is_unstable) or not points.friction[: points.count].any():
        return []
    return [f"{_CREEPS} A run may all but stop in a pose that is unstable here, or is no equilibrium."]
