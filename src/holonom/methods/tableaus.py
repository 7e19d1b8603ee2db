"""The Butcher tableaus of the explicit Runge-Kutta methods."""

from dataclasses import dataclass

from holonom.methods import dop853_table as table

Rows = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Tableau:
    """kᵢ = f(t + cᵢ h, y + h Σⱼ aᵢⱼ kⱼ) and y₁ = y + h Σᵢ bᵢ kᵢ.

    k₀ is the rate at the start, and the stage after those of `stages` is the rate at the end.
    """

    stages: Rows  # a, from its second row on
    weights: tuple[float, ...]  # b. With none, the method is semi-implicit Euler
    nodes: tuple[float, ...]  # c
    errors: Rows = ()  # the weights of each estimate of the error
    error_order: int = 0  # the power of h in that estimate
    dense_stages: Rows = ()  # more rows of a, for the interpolant alone
    dense: Rows = ()  # the weights of the interpolant's terms beyond the cubic Hermite ones

    @property
    def splits(self) -> bool:
        """Whether it advances the velocities first, and the positions with the new ones."""
        return not self.weights


EULER = Tableau((), (1.0,), (0.0,))
SEMI_IMPLICIT_EULER = Tableau((), (), (0.0,))
RK4 = Tableau(((0.5,), (0.0, 0.5), (0.0, 0.0, 1.0)), (1 / 6, 1 / 3, 1 / 3, 1 / 6), (0.0, 0.5, 0.5, 1.0))
# Dormand and Prince (1980), with Shampine's interpolant of order 4.
_DOPRI5_DENSE = (-12715105075 / 11282082432, 0.0, 87487479700 / 32700410799, -10690763975 / 1880347072)
DOPRI5 = Tableau(
    stages=(
        (1 / 5,),
        (3 / 40, 9 / 40),
        (44 / 45, -56 / 15, 32 / 9),
        (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
        (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    ),
    weights=(35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
    nodes=(0.0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1.0, 1.0),
    errors=((71 / 57600, 0.0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40),),
    error_order=5,
    dense=((*_DOPRI5_DENSE, 701980252875 / 199316789632, -1453857185 / 822651844, 69997945 / 29380423),),
)
DOP853 = Tableau(table.STAGES, table.WEIGHTS, table.NODES, table.ERRORS, 8, table.DENSE_STAGES, table.DENSE)
