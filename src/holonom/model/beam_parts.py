"""The names of the nodes and the elements that a model's beams have. The model itself keeps each beam as written."""

from collections.abc import Iterator, Mapping
from functools import partial

from holonom.model.parameters import evaluate
from holonom.model.parts import Beam, Body
from holonom.parts.beams.element import BeamElement

HALFWAY = "+"  # ends the name of a node that halves an element, so that all other names keep their meanings


class BeamNode(Body):
    """Stands for each node of a beam among the bodies. The mechanism works out its mass and its pose."""


class BeamParts(Mapping[str, Body]):
    """The model's bodies, and then the nodes of each beam. `NAME.start` and `NAME.end` are found, but not listed."""

    def __init__(
        self, bodies: Mapping[str, Body], beams: Mapping[str, Beam], parameters: Mapping[str, float], halved: bool
    ) -> None:
        self._bodies = dict(bodies)
        self.nodes: dict[str, list[str]] = {}  # by the beam's name
        self.aliases: dict[str, str] = {}
        self.elements: dict[str, BeamElement] = {}
        for name, beam in beams.items():
            where = f"beams.{name}"
            count = beam.element_count(where, partial(evaluate, parameters=parameters, where=f"{where}.elements"))
            ends = ("", HALFWAY) if halved else ("",)
            self.nodes[name] = names = [*(f"{name}.{i}{end}" for i in range(count) for end in ends), f"{name}.{count}"]
            self._bodies |= dict.fromkeys(names, BeamNode())
            self.aliases |= {f"{name}.start": names[0], f"{name}.end": names[-1]}
            self.elements |= dict.fromkeys(names[:-1], BeamElement(type="", has_section=beam.section is not None))

    def of(self, beam: str) -> list[tuple[str, Body | BeamElement]]:
        """All that has columns in a beam."""
        names = self.nodes[beam]
        nodes = [(name, self[name]) for name in (*names, f"{beam}.start", f"{beam}.end")]
        return [*nodes, *((name, self.elements[name]) for name in names[:-1])]

    def __getitem__(self, name: str) -> Body:
        return self._bodies[self.aliases.get(name, name)]

    def __contains__(self, name: object) -> bool:
        return name in self._bodies or name in self.aliases

    def __iter__(self) -> Iterator[str]:
        return iter(self._bodies)

    def __len__(self) -> int:
        return len(self._bodies)
