"""`Linear`: a linear model in independent coordinates."""

import math
import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from holonom.errors import InputError, tell
from holonom.formats.files import as_path, replacing
from holonom.model.model import Model
from holonom.names import listing

if TYPE_CHECKING:
    import control
    from scipy.signal import StateSpace


_NO_WHIRL = (
    "The frequencies and modes leave out the gyroscopic terms, since with those the undamped oscillations grow or "
    "decay. Use eigenvalues."
)


class Origin(NamedTuple):
    """Where a linear model was taken."""

    model: Model
    y: np.ndarray  # the Cartesian state
    moves: np.ndarray  # (speeds, positions) the Cartesian move for a unit of each position


@dataclass(eq=False)
class Linear:
    """z' = A z + B u and y = C z + D u, in the changes of the `states`, `inputs` and `outputs` from where it was taken.

    The same is M x'' + C x' + K x = F u in the `coordinates`, with `mass`, `damping`, `stiffness` and `forcing`.
    That form holds the model's own first-order states still, but for those that only follow the motion, as the pressure
    of trapped oil does. Those count as springs.
    """

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray
    states: list[str]
    inputs: list[str]
    outputs: list[str]
    mass: np.ndarray
    steady: bool = True
    notes: list[str] = field(default_factory=list)
    _free: list[int] = field(default_factory=list)  # the positions whose rates are states
    _user_states: int = 0  # how many of the states, at their end, are the model's own first-order ones
    _may_whirl: bool = True  # whether the skew part of the damping is gyroscopic
    _has_beams: bool = False
    _origin: Origin = field(init=False)

    @cached_property
    def eigenvalues(self) -> np.ndarray:
        """Of A, by real part. Those of ignorable coordinates are exactly zero."""
        core = essential(self.A)
        found = np.linalg.eigvals(self.A[np.ix_(core, core)]).astype(complex)
        return np.sort_complex(np.concatenate([found, np.zeros(len(self.A) - len(found))]))

    @property
    def coordinates(self) -> list[str]:
        return [self.states[i] for i in self._free]

    @property
    def damping(self) -> np.ndarray:
        return -self.mass @ self.A[self._speeds, self._speeds]

    @property
    def stiffness(self) -> np.ndarray:
        """A position that rolling ties to the coordinates moves along with them, if it does so whatever the path."""
        count, core = self._count, essential(self.A)
        tied = [i for i in range(count) if i not in self._free and i in core]
        if np.abs(self.A[tied, :count]).max(initial=0) > 1e-9 * np.abs(self.A).max(initial=0):
            names = listing(self.states[i] for i in tied)
            raise InputError(
                f"The forces depend on {names}, which rolling ties to the path taken. Use A and B instead."
            )
        moving = [*range(count), *self._trapped]
        return -self.mass @ self.A[self._speeds, moving] @ self.A[moving, self._speeds]

    @property
    def forcing(self) -> np.ndarray:
        return self.mass @ self.B[self._speeds]

    @property
    def frequencies(self) -> np.ndarray:
        """The undamped natural frequencies in Hz, lowest first. That of a mode which diverges is negative.

        They include the gyroscopic terms, which are the skew part of `damping`, so a rotor's are those of its whirl.
        """
        return np.copysign(np.sqrt(np.abs(self._undamped[0])), self._undamped[0]) / math.tau

    @property
    def modes(self) -> np.ndarray:
        """A column of `coordinates` for each frequency, with xᴴ M x = 1. It is complex if the mode whirls."""
        return self._undamped[1]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write A, B, C, D and the names as `.npz`, or as `.mat` for MATLAB and Octave."""
        from scipy.io import savemat

        file = as_path(path)
        arrays = {key: np.array(getattr(self, key)) for key in (*"ABCD", "states", "inputs", "outputs")}
        if file.suffix.lower() not in (".npz", ".mat"):
            raise InputError(f"Can't tell how to write {path}. End its name in .npz or .mat.")
        with replacing(file) as scratch, scratch.open("wb") as stream:
            if file.suffix.lower() == ".mat":
                savemat(stream, arrays)
            else:
                np.savez(stream, **arrays)  # type: ignore[arg-type]

    def to_scipy(self) -> "StateSpace":
        from scipy.signal import StateSpace

        return StateSpace(self.A, self.B, self.C, self.D)

    def to_control(self) -> "control.StateSpace":
        """For python-control, with the names. It takes no dots in them, so those become underscores."""
        try:
            import control
        except ImportError:
            raise InputError("to_control needs python-control. Install it with: pip install control") from None
        names = {
            key: [name.replace(".", "_") for name in getattr(self, key)] for key in ("states", "inputs", "outputs")
        }
        return control.ss(self.A, self.B, self.C, self.D, **names)

    def __repr__(self) -> str:
        lines = [
            (key, listing(getattr(self, key), 24)) for key in ("states", "inputs", "outputs") if getattr(self, key)
        ]
        noise = 1e-10 * np.abs(self.eigenvalues).max(initial=0)
        upper = self.eigenvalues[self.eigenvalues.imag >= 0]
        for root in upper[np.argsort(abs(upper))]:
            real = root.real if abs(root.real) > noise else 0.0
            text = f"{real:.7g}"
            if root.imag:
                ratio = 0.0 - real / abs(root)  # which is never a negative zero
                text += f" ± {root.imag:.7g}i   {abs(root) / math.tau:.6g} Hz, damping ratio {ratio:.4g}"
            if real > 1e3 * noise:
                text += "   unstable"
            lines.append(("eigenvalue", text))
        return "\n".join(f"{label:<11} {text}" for label, text in [*lines, *(("note", note) for note in self.notes)])

    @property
    def _count(self) -> int:
        return len(self.states) - len(self._free) - self._user_states

    @property
    def _speeds(self) -> slice:
        return slice(self._count, len(self.states) - self._user_states)

    @property
    def _trapped(self) -> list[int]:
        """The user's states whose rates depend on the speeds alone."""
        others = np.delete(self.A, self._speeds, axis=1)
        return [i for i in range(self._speeds.stop, len(self.states)) if not others[i].any()]

    @cached_property
    def _undamped(self) -> tuple[np.ndarray, np.ndarray]:
        """The squares of the frequencies in rad/s, and the modes."""
        held = sorted(set(range(self._speeds.stop, len(self.states))) - set(self._trapped))
        if names := [self.states[i] for i in held if self.A[self._speeds, i].any()]:
            tell(
                [f"The frequencies and modes hold the states {listing(names)} still. For their part, use eigenvalues."]
            )
        gyroscopic = (self.damping - self.damping.T) / 2
        weights = np.sqrt(np.outer(np.diag(self.mass), np.diag(self.mass)))
        pace = np.abs(self.eigenvalues).max(initial=0)
        rounding = 1e-11 * pace + 1e-8 * np.abs(self.damping / weights).max(initial=0)
        if not self._may_whirl or not (np.abs(gyroscopic) > rounding * weights).any():
            return self._standing_modes()
        if (whirling := _whirling_modes(self.mass, gyroscopic, self.stiffness)) is not None:
            return whirling
        standing = self._standing_modes()
        tell([_NO_WHIRL])
        return standing

    def _standing_modes(self) -> tuple[np.ndarray, np.ndarray]:
        """Of M x'' + K x = 0."""
        from scipy.linalg import eig, eigh

        stiffness = self.stiffness
        tolerance = (1e-13 if self._has_beams else 1e-9) * np.abs(stiffness).max(initial=0)
        if is_symmetric := np.allclose(stiffness, stiffness.T, rtol=0, atol=tolerance):
            squares, shapes = eigh(stiffness, self.mass)
        else:
            squares, shapes = eig(stiffness, self.mass)
            if np.abs(squares.imag).max() > 1e-9 * np.abs(squares).max():
                raise InputError("The stiffness is not symmetric and couples the modes into flutter. Use eigenvalues.")
            order = np.argsort(squares.real)
            squares, shapes = squares.real[order], shapes.real[:, order]
            shapes = shapes / np.sqrt(np.sum(shapes * (self.mass @ shapes), axis=0))
        noise = 1e-12 * np.abs(squares).max(initial=0)
        if self._has_beams:
            # Their squares span up to 15 decades. Rayleigh's quotient gives the lowest their digits back.
            squares = np.sum(shapes * (stiffness @ shapes), axis=0) if is_symmetric else squares
            noise = 4e-15 * np.sum(np.abs(shapes) * (np.abs(stiffness) @ np.abs(shapes)), axis=0)
        squares[np.abs(squares) < noise] = 0.0
        return squares, shapes * np.sign([shape[np.abs(shape).argmax()] for shape in shapes.T])


def _whirling_modes(
    mass: np.ndarray, gyroscopic: np.ndarray, stiffness: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The squared frequencies and the modes of M x'' + G x' + K x = 0, or None if an oscillation grows or decays."""
    count = len(mass)
    response = -np.linalg.solve(mass, np.hstack([stiffness, gyroscopic]))
    roots, vectors = np.linalg.eig(np.vstack([np.eye(count, 2 * count, count), response]))
    # The roots come in pairs, ±iω or ±σ, and the positive one stands for both.
    chosen = np.argsort(roots.real + roots.imag)[count:]
    squares = -(roots[chosen] ** 2)
    rounding = 1e-12 * np.abs(squares).max()
    if (np.abs(squares.imag) > 1e-6 * np.abs(squares) + rounding).any():
        return None
    order = np.argsort(squares.real)
    squares = squares.real[order]
    shapes = vectors[:count, chosen[order]].astype(complex)
    # A zero root is repeated and lacks eigenvectors. Its modes are moves that no force resists.
    rigid = np.flatnonzero(np.abs(squares) <= rounding)
    squares[rigid] = 0.0
    shapes[:, rigid] = np.linalg.svd(stiffness)[2][count - len(rigid) :].T
    shapes /= shapes[np.abs(shapes).argmax(axis=0), np.arange(count)]
    return squares, shapes / np.sqrt(np.sum(shapes.conj() * (mass @ shapes), axis=0).real)


def essential(matrix: np.ndarray) -> list[int]:
    """The states that are left once those are dropped, over and over, on which no other depends."""
    kept = np.arange(len(matrix))
    while len(idle := np.flatnonzero(~matrix[np.ix_(kept, kept)].any(axis=0))):
        kept = np.delete(kept, idle)
    return kept.tolist()
