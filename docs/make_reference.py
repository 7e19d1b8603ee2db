"""Rewrites the tables of kinds in model.md from the registry: python docs/make_reference.py"""

import re
import typing
from pathlib import Path

from holonom.parts import Constraint, Force, Joint, ScalarJoint, Shape
from holonom.parts.keys import Rule
from holonom.parts.kind import Sensor, Typed
from holonom.parts.registry import CONSTRAINTS, FORCES, JOINTS, SENSORS, SHAPES

PAGE = Path(__file__).with_name("model.md")
POSITION_KEYS = ScalarJoint.model_fields.keys() - {"axis"}  # these have a table of their own


def table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join("| " + " | ".join(cells) + " |" for cells in (head, ["---"] * len(head), *rows))


def keys(kind: type[Typed], family: type[Typed]) -> str:
    """Those that the kind has beyond its family's."""
    shown = []
    for key, field in kind.model_fields.items():
        if key in family.model_fields or (issubclass(kind, ScalarJoint) and key in POSITION_KEYS):
            continue
        remarks = ["*live*" for entry in field.metadata if isinstance(entry, Rule) and entry.live]
        remarks += [entry for entry in field.metadata if isinstance(entry, str)]
        if typing.get_origin(field.annotation) is typing.Literal:
            remarks.append(" or ".join(f'`"{word}"`' for word in typing.get_args(field.annotation)))
        shown.append(f"`{key}` ({'; '.join(remarks)})" if remarks else f"`{key}`")
    return ", ".join(shown)


def row(kind: type[Typed], family: type[Typed]) -> list[str]:
    names = ", ".join(f"`{name}`" for name in (kind.name, *kind.synonyms))
    return [names, keys(kind, family), " ".join(str(kind.__doc__).split())]


def shapes() -> str:
    return table(["Shape `type`", "Keys", "Meaning"], [row(kind, Shape) for kind in SHAPES])


def joints() -> str:
    rows = [[*row(kind, Joint), str(kind.freedom_count), "Yes" if kind.in_plane else "No"] for kind in JOINTS]
    return table(["`type`", "Keys", "Meaning", "Freedoms in 3D", "In 2D"], rows)


def forces() -> str:
    return table(["`type`", "Keys", "Meaning"], [row(kind, Force) for kind in FORCES])


def constraints() -> str:
    return table(["`type`", "Keys", "Meaning"], [row(kind, Constraint) for kind in CONSTRAINTS])


def sensors() -> str:
    return table(["`type`", "Keys", "Meaning"], [row(kind, Sensor) for kind in SENSORS])


def rewritten(text: str) -> str:
    for make in (shapes, joints, forces, constraints, sensors):
        text = re.sub(rf"(?s)(?<=<!-- {make.__name__} -->\n).*?(?=<!-- end -->)", make() + "\n", text)
    return text


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text("utf-8")), "utf-8")
