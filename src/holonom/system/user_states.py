"""The user's states z' = r(t, q, v, z): their rough sizes, and their step beside a fixed step of q and v."""

from collections.abc import Callable, Sequence

import casadi as ca
import numpy as np

from holonom.codegen.program import Place, Stage, Store, column, evaluate
from holonom.codegen.symbols import Scalar
from holonom.equations.formulation import Formulation
from holonom.equations.groups import Group, nonzeros
from holonom.equations.mechanism import Mechanism
from holonom.model.columns import find_column, unit_of
from holonom.parts.element import Element

_TIMES = np.concatenate([[0.0], np.geomspace(1e-3, 30, 15)])  # in s, at which the rates are sampled
_MOST_ROUNDS = 4  # each hands the sizes one link down a chain of states
_Complex = tuple[Scalar, Scalar]


def rough_sizes(mechanism: Mechanism, pace: float, read: Callable[[Sequence[str]], np.ndarray]) -> dict[str, float]:
    """How far each state goes in the time 1 / pace, or settles, when what it reads is off by a typical amount.

    `read` gives columns at the start. The units of a state are unknown, so nothing else tells what is rounding in it.
    """
    model = mechanism.model
    starts = dict(zip(model.states, mechanism.state_starts, strict=True))
    elements = [mechanism.by_path[f"states.{name}"] for name in starts]
    rates = {e.name: mechanism.live_keys.key(e.live["rate"]) for e in elements if e.live}
    known = {"t": 0.0, **mechanism.parameters, **starts}
    columns = sorted({name for rate in rates.values() for name in rate.names} - known.keys())
    known |= zip(columns, read(columns).tolist() if columns else (), strict=True)
    typical = {"m": mechanism.length, "m/s": mechanism.length * pace, "rad/s": pace}
    spreads = {name: typical.get(unit_of(*find_column(model, name)[1:]), 1.0) for name in columns}
    sizes = {e.name: abs(starts[e.name]) + abs(e.data.get("rate", 0.0)) / pace for e in elements}

    for _ in range(min(len(rates), _MOST_ROUNDS)):
        for name, rate in rates.items():
            given = ca.SX.sym("given", len(rate.names))
            value = rate.function(given)
            decay = ca.jacobian(value, given[rate.names.index(name)]) if name in rate.names else 0.0
            reach = ca.Function("reach", [given], [ca.densify(ca.fabs(value) / (pace + ca.fabs(decay)))])
            spread = np.array([0.0 if key == name else spreads.get(key, sizes.get(key, 0.0)) for key in rate.names])
            offsets = np.random.default_rng(0).uniform(-1, 1, (len(_TIMES), len(spread)))
            samples = np.array([known[key] for key in rate.names]) + spread * offsets
            samples[:, rate.names.index("t")] = _TIMES
            found = evaluate(reach, samples)
            found = found[np.isfinite(found) & (found > 0)]
            sizes[name] = abs(starts[name]) + (float(np.median(found)) if len(found) else 0.0)
    return {name: size or 1.0 for name, size in sizes.items()}


def state_step(equations: Formulation) -> list[Stage]:
    """Take the states through the time out[0] in place, with q and v held:

        z ← z + h Re (I − ½ (1 + i) h ∂r/∂z)⁻¹ r

    This is Rosenbrock's complex scheme (1963). It has the second order for one evaluation, and a stiff state settles in
    one step with no overshoot.
    """
    places = equations.state.user_state_of
    group = Group(equations.mechanism, equations.layout, [Element("", "", "all_states", (), {}, tuple(places))])
    states = [group.scope.user_state([name]) for name in places]
    rates = [group.terms.columns[name] for name in places]
    h = group.reader.read(Place("out", 0))
    rows: list[dict[int, _Complex]] = [{k: (1.0, 0.0)} for k in range(len(states))]
    for i, j, slope in nonzeros(ca.jacobian(column(rates), column(states))):
        rows[i][j] = (float(i == j) - h * slope / 2, -h * slope / 2)
    changes = _solve(rows, [(h * rate, 0.0) for rate in rates])
    moved = zip(states, changes, places.values(), strict=True)
    return equations.frames + group.reader.block([Store(z + change[0], Place("y", k)) for z, change, k in moved])


def _solve(rows: list[dict[int, _Complex]], sides: list[_Complex]) -> list[_Complex]:
    """Gauss's elimination on sparse rows, in place. With no pivoting, the states' units don't matter."""
    for k, row in enumerate(rows):
        real, imaginary = row.pop(k)
        square = real * real + imaginary * imaginary
        inverse = (real / square, -imaginary / square)
        row.update({j: _times(inverse, entry) for j, entry in row.items()})
        sides[k] = _times(inverse, sides[k])
        for i in (i for i in range(k + 1, len(rows)) if k in rows[i]):
            factor = rows[i].pop(k)
            sides[i] = _less(sides[i], _times(factor, sides[k]))
            for j, entry in row.items():
                rows[i][j] = _less(rows[i].get(j, (0.0, 0.0)), _times(factor, entry))
    for k in reversed(range(len(rows))):
        for j, entry in rows[k].items():
            sides[k] = _less(sides[k], _times(entry, sides[j]))
    return sides


def _times(a: _Complex, b: _Complex) -> _Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _less(a: _Complex, b: _Complex) -> _Complex:
    return a[0] - b[0], a[1] - b[1]
