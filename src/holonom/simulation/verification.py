"""A run's global error, from a second and tighter run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from holonom.names import listing

TRUSTED_SHARE = 1e-3  # of a column's range


@dataclass
class Verification:
    """`trusted_until` is the last time up to which a column is within 1e-3 of its range of the tighter run."""

    reference: str
    end: float
    errors: dict[str, float]
    trusted_until: dict[str, float]

    def __str__(self) -> str:
        lines = [f"verified against {self.reference}, to {TRUSTED_SHARE:g} of each column's range"]
        doubtful = sorted((t, name) for name, t in self.trusted_until.items() if t < self.end)
        sound = [name for name, t in self.trusted_until.items() if t >= self.end]
        width = max(map(len, self.errors), default=0)
        for t, name in doubtful + [(self.end, name) for name in sound * (len(self.errors) <= 20)]:
            lines.append(f"  {name:<{width}}  trusted until t = {t:<9.6g} error up to {self.errors[name]:.1e}")
        if sound and len(self.errors) > 20:
            lines.append(f"  trusted to the end, t = {self.end:.6g}: {listing(sound)}")
        return "\n".join(lines)


def verify(
    run: Mapping[str, np.ndarray], tight: Mapping[str, np.ndarray], units: Sequence[str], energy: float, reference: str
) -> Verification:
    count = min(len(run["t"]), len(tight["t"]))
    # Runs that an event stopped end at times of their own.
    count -= int(abs(run["t"][count - 1] - tight["t"][count - 1]) > 1e-6 * run["t"][count - 1])
    named = [
        (name, unit) for name, unit in zip(run, units, strict=True) if name != "t" and not name.startswith("drift.")
    ]
    # A column that should be constant has no range of its own, and is judged beside the others of its unit.
    floors = {"J": energy}
    for name, unit in named:
        floors[unit] = max(floors.get(unit, 1e-9), 1e-3 * np.abs(tight[name]).max())
    found = Verification(reference, float(run["t"][-1]), {}, {})
    for name, unit in named:
        error = np.abs(run[name][:count] - tight[name][:count])
        if name.endswith((".roll", ".yaw")):
            error = np.minimum(error, abs(2 * np.pi - error))
        wrong = np.flatnonzero(~(error <= TRUSTED_SHARE * max(np.ptp(tight[name]), floors[unit])))
        found.errors[name] = float(error.max())
        found.trusted_until[name] = float(run["t"][max(wrong[0] - 1, 0) if len(wrong) else count - 1])
    return found
