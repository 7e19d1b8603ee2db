"""The watch on how far the elements of beams bend. The largest bend of each beam so far stays in `work`."""

import math

import numpy as np

from holonom.codegen.program import Stage, Store
from holonom.equations.formulation import Formulation
from holonom.parts.beams.beam import MOST_BEND
from holonom.parts.beams.element import BEND, BeamElement


def bend_stages(equations: Formulation) -> list[Stage]:
    """They follow the frames."""
    mechanism, stages = equations.mechanism, []
    slots = {name: slot for slot, name in enumerate(mechanism.meshes)}
    for group in (group for group in equations.parts if group.elements[0].kind is BeamElement):
        own = np.array([slots[mechanism.nodes[element.nodes[0]].beam] for element in group.elements])
        stages += group.reader.block([Store(group.terms.columns[BEND], equations.layout.bends + own, "max")])
    return stages


def squared_bends(equations: Formulation) -> np.ndarray:
    """A view, with an entry for each beam."""
    return equations.work[equations.layout.bends.index :][: len(equations.mechanism.meshes)]


def bend_warnings(equations: Formulation) -> dict[str, str]:
    """By the name of each beam that has bent too far."""
    warnings = {}
    for (name, mesh), bend in zip(equations.mechanism.meshes.items(), np.sqrt(squared_bends(equations)), strict=True):
        if MOST_BEND < bend < math.inf:
            count = math.ceil(2 * len(mesh.elements) * min(bend / MOST_BEND, 10))
            remedy = f"Give it more elements, about {count}" + (", by more points." if mesh.beam.points else ".")
            warnings[name] = (
                f"beams.{name}: one element bends or twists by {math.degrees(bend):.3g}°, which is too far to be "
                f"trusted. {remedy}"
            )
    return warnings
