"""A measured motion as a smooth function of time, which can be differentiated twice."""

from collections.abc import Callable

import numpy as np

from holonom.codegen.symbols import Scalar
from holonom.errors import InputError
from holonom.formats.measurements import Measurements
from holonom.names import listing

_DEGREE = 5
_MOST_PIECES = 160


def smooth_motion(
    source: object, joint: str, unit: str, by_name: bool = False
) -> tuple[Callable[[Scalar, object], Scalar], float, list[str]]:
    """The motion from t = 0, its duration, and notes. It is the least-squares quintic spline that has the best Bayesian
    information criterion, since differences of raw measurements would be mostly noise. With `by_name`, the column must
    bear the joint's name.
    """
    from scipy.interpolate import PPoly, make_lsq_spline

    data = Measurements(source)
    named = [name for name in data.names if name in (f"{joint}.position", joint, "position")] or data.names
    if len(named) != 1 or (by_name and named[0] not in (f"{joint}.position", joint)):
        raise InputError(
            f'motion: which of {listing(data.names)} is the position? Call that column "{joint}.position".'
        )
    positions = data.column(named[0], unit)
    seen = np.isfinite(positions)
    t, which = np.unique(data.t[seen], return_inverse=True)
    if len(t) < 2 * _DEGREE:
        raise InputError(f"motion: the table has {len(t)} positions, and a smooth curve needs {2 * _DEGREE} or more.")
    t = t - t[0]
    x = np.bincount(which, positions[seen]) / np.bincount(which)
    if np.abs(np.diff(x)).max() > max(0.8 * np.ptp(x), 6 * np.median(np.abs(np.diff(x)))):
        raise InputError(f"motion: {named[0]} jumps at t = {t[np.abs(np.diff(x)).argmax()]:g}. Unwrap its whole turns.")
    fits = []
    for pieces in np.unique(np.geomspace(1, min(_MOST_PIECES, len(t) // 3), 30).astype(int)):
        knots = np.r_[[t[0]] * _DEGREE, np.quantile(t, np.linspace(0, 1, pieces + 1)), [t[-1]] * _DEGREE]
        spline = make_lsq_spline(t, x, knots, _DEGREE)
        rms = float(np.sqrt(np.mean((spline(t) - x) ** 2)))
        fits.append(
            (2 * len(t) * np.log(rms + 1e-12 * np.ptp(x) + 1e-100) + (pieces + _DEGREE) * np.log(len(t)), rms, spline)
        )
    _, rms, spline = min(fits, key=lambda found: found[0])
    curve = PPoly.from_spline(spline)
    starts, coefficients = curve.x[_DEGREE : -_DEGREE - 1], curve.c[:, _DEGREE:-_DEGREE]

    def motion(t: Scalar, _state: object) -> Scalar:
        # On a symbol a comparison can't branch, so each piece is weighted by 1 within its span and 0 outside.
        after = [1.0, *((t >= start) * 1.0 for start in starts[1:].tolist()), 0.0]
        within = [after[k] - after[k + 1] for k in range(len(starts))]
        origin, *own = (
            sum(on * value for on, value in zip(within, row.tolist(), strict=True)) for row in (starts, *coefficients)
        )
        value = 0.0
        for coefficient in own:
            value = value * (t - origin) + coefficient
        return value

    return (
        motion,
        float(t[-1]),
        [*data.notes, f"The table was smoothed by a spline of {len(starts)} piece(s), off by {rms:.2g} RMS."],
    )
