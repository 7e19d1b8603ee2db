"""Whether what a fit leaves over is noise, or a sign that the model doesn't follow the data."""

import numpy as np

_MOST_IN_A_SPECTRUM = 400  # samples. A denser record shows a misfit in the likeness of neighbours
_FALSE_ALARM = 1e-4  # the chance that white noise is taken for an oscillation


def is_noise(t: np.ndarray, measured: np.ndarray, off: np.ndarray) -> bool:
    """`off` is simulated less measured, at the times `t`."""
    return not (_is_smooth(off) or _oscillates(t, off) or _is_out_of_step(measured, off))


def _is_smooth(off: np.ndarray) -> bool:
    return len(off) > 20 and bool(off[1:] @ off[:-1] > 0.7 * off @ off)


def _oscillates(t: np.ndarray, off: np.ndarray) -> bool:
    """Whether one sinusoid holds more of the variance than it would of white noise (Fisher's test of a periodogram)."""
    t, off = t[:_MOST_IN_A_SPECTRUM], off[:_MOST_IN_A_SPECTRUM]
    count = len(t)
    swing = off - off.mean()
    if count < 8 or not np.ptp(t) or not swing.any():
        return False
    # Four to each cycle in the record, up to the mean rate of sampling, since uneven times can show that much.
    frequencies = np.arange(1, 4 * count) * (0.5 * np.pi / np.ptp(t))
    waves = np.exp(1j * np.outer(frequencies, t - t[0]))
    # The sine and cosine are not orthogonal on a finite record, so their larger norm is taken.
    norms = (count + np.abs(np.sum(waves**2, axis=1))) / 2
    share = (np.abs(waves @ swing) ** 2 / norms).max() / (swing @ swing)
    by_chance = 1 - (_FALSE_ALARM / count) ** (2 / (count - 3))
    return bool(share > max(by_chance, 0.2))


def _is_out_of_step(measured: np.ndarray, off: np.ndarray) -> bool:
    """The variances of a true fit and of its noise add up to the data's. Those of a false one add up to far more."""
    left = np.mean(off**2)
    return bool(left > 0.5 * measured.var() and left + (measured + off).var() > 1.6 * measured.var())
