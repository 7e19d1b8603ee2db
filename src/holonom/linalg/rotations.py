"""Rotations in the forms that take the fewest operations. The entries may be floats or CasADi scalars."""

from dataclasses import dataclass
from functools import cached_property

from holonom.codegen.symbols import Scalar
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Mat, Vec


@dataclass
class MatrixRotation:
    """Any rotation R. A matrix that only swaps axes costs nothing, since its zeros and ones fold."""

    matrix: Mat

    def apply(self, vector: Vec) -> Vec:
        return alg.apply(self.matrix, vector)

    def unapply(self, vector: Vec) -> Vec:
        return alg.unapply(self.matrix, vector)

    def tensor(self, tensor: Mat) -> Mat:
        """R T Rᵀ."""
        return alg.rotate_tensor(self.matrix, tensor)

    def symmetric_tensor(self, tensor: Mat) -> Mat:
        return alg.symmetric(self.tensor(tensor))


@dataclass
class PlaneRotation:
    """A rotation R about one coordinate axis. A tensor's part in the plane turns by twice the angle."""

    axis: int
    cosine: Scalar
    sine: Scalar

    def apply(self, vector: Vec) -> Vec:
        i, j = self._plane
        turned = list(vector)
        turned[i] = alg.minus(alg.times(self.cosine, vector[i]), alg.times(self.sine, vector[j]))
        turned[j] = alg.plus(alg.times(self.sine, vector[i]), alg.times(self.cosine, vector[j]))
        return tuple(turned)

    def unapply(self, vector: Vec) -> Vec:
        i, j = self._plane
        turned = list(vector)
        turned[i] = alg.plus(alg.times(self.cosine, vector[i]), alg.times(self.sine, vector[j]))
        turned[j] = alg.minus(alg.times(self.cosine, vector[j]), alg.times(self.sine, vector[i]))
        return tuple(turned)

    def tensor(self, tensor: Mat) -> Mat:
        """R T Rᵀ. In the plane, the trace and the skew part stay as they are."""
        i, j = self._plane
        difference = alg.minus(tensor[i][i], tensor[j][j])
        shear = alg.plus(tensor[i][j], tensor[j][i])
        exchange = alg.plus(alg.times(self._sine_squared, difference), alg.times(self._sine_cosine, shear))
        gain = alg.minus(alg.times(self._sine_cosine, difference), alg.times(self._sine_squared, shear))
        return self._assembled(tensor, exchange, alg.plus(tensor[i][j], gain), alg.plus(tensor[j][i], gain))

    def symmetric_tensor(self, tensor: Mat) -> Mat:
        i, j = self._plane
        difference = alg.minus(tensor[i][i], tensor[j][j])
        double_sine, double_cosine = self._double_angle
        exchange = alg.plus(alg.times(self._sine_squared, difference), alg.times(double_sine, tensor[i][j]))
        mixed = alg.plus(alg.times(self._sine_cosine, difference), alg.times(double_cosine, tensor[i][j]))
        return alg.symmetric(self._assembled(tensor, exchange, mixed, mixed))

    def _assembled(self, tensor: Mat, exchange: Scalar, upper: Scalar, lower: Scalar) -> Mat:
        """The turned tensor, given what its diagonal exchanges in the plane, and its two mixed entries there."""
        i, j = self._plane
        rows = [[0.0, 0.0, 0.0] for _ in range(3)]
        for row, entry in zip(rows, self.apply(alg.transpose(tensor)[self.axis]), strict=True):
            row[self.axis] = entry
        rows[self.axis] = list(self.apply(tensor[self.axis]))
        rows[i][i] = alg.minus(tensor[i][i], exchange)
        rows[j][j] = alg.plus(tensor[j][j], exchange)
        rows[i][j] = upper
        rows[j][i] = lower
        return tuple(map(tuple, rows))

    @property
    def _plane(self) -> tuple[int, int]:
        return (self.axis + 1) % 3, (self.axis + 2) % 3

    @cached_property
    def _sine_squared(self) -> Scalar:
        return self.sine * self.sine

    @cached_property
    def _sine_cosine(self) -> Scalar:
        return self.sine * self.cosine

    @cached_property
    def _double_angle(self) -> tuple[Scalar, Scalar]:
        """The sine and the cosine of twice the angle."""
        return 2 * self._sine_cosine, self.cosine * self.cosine - self._sine_squared


Rotation = MatrixRotation | PlaneRotation
NO_ROTATION = MatrixRotation(alg.IDENTITY)
