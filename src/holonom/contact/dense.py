"""`DenseProblem`: one island's problem u = W λ + b, with the Delassus matrix W written out.

Each contact has three rows, its normal and two tangents, under Coulomb's law:

    0 ≤ uₙ ⟂ λₙ ≥ 0,    |λₜ| ≤ μ λₙ + dry friction,    λₜ opposes uₜ wherever that isn't zero
"""

import numpy as np

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, Function


class DenseProblem(Function):
    """A subclass adds a solver and its scratch memory. A call solves for `impulse`, and sets `residual`."""

    most_contacts: int  # that it has room for
    size: int  # the rows, three to a contact
    delassus: Floats  # (size, size) W, in 1/kg
    free_velocity: Floats  # (size,) b, in m/s
    friction: Floats  # (size / 3,) μ
    dry_friction: Floats  # (size / 3,) in N s
    effective_mass: Floats  # (size,) ρ, about one over W's diagonal and the same for both tangents, in kg
    impulse: Floats  # (size,) λ: a first guess, and then the solution, in N s
    residual: float  # how far the solution is from the law, in m/s
    # For a solver that iterates.
    tolerance: float  # the residual to aim for, in m/s
    acceptable: float  # a residual above this is worth a second and slower method, in m/s
    most_iterations: int
    shares_evenly: int  # whether redundant contacts are to share their load, and not keep to the first guess

    def allocate(self, contacts: int) -> None:
        self.most_contacts = contacts
        self.delassus = np.zeros((3 * contacts) ** 2)
        self.free_velocity, self.effective_mass, self.impulse = np.zeros((3, 3 * contacts))
        self.friction, self.dry_friction = np.zeros((2, contacts))


@kernel
def set_effective_masses(problem: DenseProblem) -> None:
    """ρ = 1 / diag W, but finite where joints leave a contact no motion along one of its rows."""
    n, w, mass = problem.size, problem.delassus, problem.effective_mass
    largest = 1e-100
    for row in range(n):
        largest = max(largest, w[row * n + row])
    for row in range(0, n, 3):
        normal = w[row * (n + 1)]
        across = max(w[(row + 1) * (n + 1)], w[(row + 2) * (n + 1)])
        if normal > 1e-9 * across + 1e-14 * largest:
            mass[row] = 1 / normal
        else:
            mass[row] = 1 / (across + 1e-6 * largest)
        mass[row + 1] = 1 / across if across * mass[row] > 1e-9 else mass[row]
        mass[row + 2] = mass[row + 1]
