"""`Equations`: the terms of the equations of motion as plain NumPy functions."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from holonom.assembly.model import assemble_model
from holonom.codegen.program import Place, Stage, Store
from holonom.contact.compliant import compliance_of
from holonom.equations import stepping
from holonom.equations.state import Extras
from holonom.errors import InputError
from holonom.model.model import Model, require_model
from holonom.system.system import System


class Equations:
    """A model's equations in Cartesian coordinates, for writing a method of one's own:

        q' = N(q) v,    M(q) v' = f(t, q, v) + G(t, q)ᵀ λ,    Φ(t, q) = 0,    G v + g = 0,    G v' + bias = 0

    q holds each particle's position, and each body's centre of mass and its angle or quaternion. v holds their
    velocities, with a body's angular velocity in its own axes. G has every row, so it may be singular.
    """

    def __init__(self, model: Model) -> None:
        require_model(model)
        assembled = assemble_model(model)
        self._attach(System(assembled, "looped", Extras(compliance=compliance_of(assembled))))

    def _attach(self, system: System) -> "Equations":
        self._system = system
        self._eq = eq = system.cartesian
        self.q0, self.v0 = system.start[eq.state.positions].copy(), system.start[eq.state.speeds].copy()
        self.holonomic = eq.numbering.holonomic.copy()  # for each row; Φ is zero on the others
        self._y = system.start.copy()
        return self

    def mass_matrix(self, q: ArrayLike) -> np.ndarray:
        n = self._eq.velocities
        return self._run("mass", lambda: stepping.mass_matrix(self._eq), n * n, 0.0, q).reshape(n, n)

    def forces(self, t: float, q: ArrayLike, v: ArrayLike) -> np.ndarray:
        """f, with the gyroscopic terms."""
        eq = self._eq
        return self._run("forces", lambda: stepping.forces(eq, lambda _, load: load.force), eq.velocities, t, q, v)

    def constraints(self, t: float, q: ArrayLike) -> np.ndarray:
        return self._run("constraints", lambda: stepping.row_residuals(self._eq, True), self._eq.rows, t, q)

    def jacobian(self, t: float, q: ArrayLike) -> np.ndarray:
        eq, n = self._eq, self._eq.numbering
        self._run("jacobian", lambda: eq.matrices, 0, t, q)
        matrix = np.zeros((eq.velocities + eq.rows, eq.velocities))
        np.add.at(matrix, (n.a, n.b), eq.work[n.values.index :][: len(n.a)])
        return matrix[eq.velocities :]

    def constraint_rates(self, t: float, q: ArrayLike, v: ArrayLike) -> np.ndarray:
        """G v + g."""
        return self._run("rates", lambda: self._rows("rates"), self._eq.rows, t, q, v)

    def bias(self, t: float, q: ArrayLike, v: ArrayLike) -> np.ndarray:
        return self._run("biases", lambda: self._rows("biases"), self._eq.rows, t, q, v)

    def position_rate(self, q: ArrayLike, v: ArrayLike) -> np.ndarray:
        """N(q) v."""
        return self._run("position rate", self._eq.position_rate, self._eq.positions, 0.0, q, v)

    def displace(self, q: ArrayLike, move: ArrayLike) -> np.ndarray:
        """q after a small move along v's directions, with its quaternions still unit."""
        eq = self._eq
        eq.work[eq.x.index :][: eq.velocities] = self._sized("move", move, eq.velocities)
        self._run("displacement", eq.displacement, 0, 0.0, q)
        return self._y[eq.state.positions].copy()

    def _rows(self, key: str) -> list[Stage]:
        stages = list(self._eq.frames)
        for group in self._eq.parts:
            rows = enumerate(getattr(group, key))
            stages += group.reader.block([Store(value, Place("out", group.first_row + k)) for k, value in rows])
        return stages

    def _sized(self, name: str, values: ArrayLike, size: int) -> np.ndarray:
        if np.shape(values) != (size,):
            raise InputError(f"{name}: has the shape {np.shape(values)}, but this model needs {size} values in a row.")
        return np.asarray(values)

    def _run(
        self, key: str, stages: Callable[[], list[Stage]], size: int, t: float, q: ArrayLike, v: ArrayLike | None = None
    ) -> np.ndarray:
        eq = self._eq
        out = np.zeros(size)
        self._y[eq.state.positions] = self._sized("q", q, eq.positions)
        self._y[eq.state.speeds] = 0.0 if v is None else self._sized("v", v, eq.velocities)
        self._system.kept(("dense", key), lambda: self._system.bind(stages()))(t, self._y, out)
        return out
