"""The stress in the elements of beams, from the poses of their nodes alone."""

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from holonom.codegen.program import Place, Reader, Stage, Store, interpret
from holonom.equations.mechanism import Mechanism
from holonom.linalg import algebra as alg
from holonom.parts.beams.element import relieved, strains_of, stress_of
from holonom.parts.beams.mesh import Mesh
from holonom.parts.beams.strain import turn_between
from holonom.parts.element import Datum

_LEAST_STRAIN = 1e-8  # what is less is not worth a colour


class Stresses:
    """Of all the elements, beam after beam, in Pa. It leaves out the part that damping bears.

    A beam that has no section has no stress. It shows the strain that would store its energy by stretching alone.
    """

    def __init__(self, mechanism: Mechanism) -> None:
        self.meshes = list(mechanism.meshes.values())
        self.starts = np.cumsum([0, *(len(mesh.elements) for mesh in self.meshes)])
        self._of_poses: list[Stage] = []
        self._of_strains: list[Stage] = []
        for mesh, start in zip(self.meshes, self.starts, strict=False):
            self._add(mesh, start + np.arange(len(mesh.elements)))
        self.has_section = np.repeat([mesh.beam.section is not None for mesh in self.meshes], np.diff(self.starts))
        stretch = np.zeros((self.starts[-1], 6))
        stretch[:, 0] = _LEAST_STRAIN * np.concatenate([mesh.spans for mesh in self.meshes])
        self.least = self.of_strains(stretch)

    def strains(self, origins: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """(elements, 6), from the origin and the quaternion of each node."""
        return _run(self._of_poses, np.hstack([origins, turns]), (self.starts[-1], 6))

    def of_strains(self, strains: np.ndarray) -> np.ndarray:
        return _run(self._of_strains, strains, (self.starts[-1],))

    def __call__(self, origins: np.ndarray, turns: np.ndarray) -> np.ndarray:
        return self.of_strains(self.strains(origins, turns))

    def _add(self, mesh: Mesh, own: np.ndarray) -> None:
        reader, elements = Reader(len(own)), mesh.elements

        def symbols(values: Sequence[Datum]) -> Datum:
            return (
                tuple(map(symbols, zip(*values, strict=True))) if type(values[0]) is tuple else reader.constant(values)
            )

        def read(places: np.ndarray, size: int, zeros: tuple[int, ...] = ()) -> alg.Vec:
            return tuple(0.0 if k in zeros else reader.read(Place("y", size * places + k)) for k in range(size))

        data = SimpleNamespace(**{key: symbols([e.data[key] for e in elements]) for key in elements[0].data})
        nodes = np.array(mesh.indices)
        first, second = (read(ends, 7, (2, 4, 5) if mesh.flat else ()) for ends in (nodes[:-1], nodes[1:]))
        chord = alg.unapply(alg.rotation_of(first[3:]), alg.sub(second[:3], first[:3]))
        found = relieved(*strains_of(turn_between(first[3:], second[3:]), chord, data))
        self._of_poses += reader.block([Store(x, Place("out", 6 * own + k)) for k, x in enumerate(found)])

        strains = read(own, 6)
        resultants = tuple(map(alg.times, data.stiffnesses, strains))
        if elements[0].variant:
            stress = stress_of(resultants, elements[0].variant, data)
        else:
            stress = alg.sqrt(sum(map(alg.times, resultants, strains)) / data.stiffnesses[0]) / data.span
        self._of_strains += reader.block([Store(stress, Place("out", own))])


def _run(stages: list[Stage], given: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    out = np.zeros(shape)
    interpret(stages, {"y": given.ravel(), "out": out.reshape(-1)})
    return np.nan_to_num(out, posinf=0.0)
