"""All the live keys of a model, each traced once, and their switches."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from holonom.equations.control_laws import TracedLaw
from holonom.equations.live import Traced, trace_key, with_regular_roots
from holonom.equations.switches import Switches
from holonom.model.parameters import Values
from holonom.parts.element import Element
from holonom.parts.keys import Written

CONTROLLER = "controller"  # among a joint's live keys: the name of a compiled controller, and the joint's place in it


class LiveKeys:
    """It holds no numbers, so a mechanism in terms of symbols shares it with the one in plain numbers."""

    def __init__(self, elements: Sequence[Element], laws: Mapping[str, TracedLaw | str], parameters: Values) -> None:
        self._elements, self._laws, self._parameters = elements, laws, frozenset(parameters)
        self._curves = parameters.curves
        self._keys: dict[Written, Traced] = {}
        self._controllers: dict[str, Traced] = {}

    def key(self, written: Written) -> Traced:
        if written not in self._keys:
            self._keys[written] = trace_key(written, self._curves)
        return self._keys[written]

    def controller(self, name: str) -> Traced:
        if name not in self._controllers:
            law = self._laws[name]
            assert not isinstance(law, str)
            self._controllers[name] = Traced(law.names, with_regular_roots(law.function))
        return self._controllers[name]

    @cached_property
    def switches(self) -> Switches:
        switches = Switches(self._parameters)
        for element in self._elements:
            for key, written in element.live.items():
                if key != CONTROLLER:
                    switches.add(f"{element.path}.{key}", self.key(written), is_event=element.table == "events")
        for name in dict.fromkeys(e.live[CONTROLLER][0] for e in self._elements if CONTROLLER in e.live):
            switches.add(f"controllers.{name}", self.controller(name))
        return switches
