"""`check`: what a model is, before it is run."""

from dataclasses import dataclass

from holonom.assembly.model import assemble_model
from holonom.methods.catalogue import check_honoured
from holonom.model.columns import all_columns
from holonom.model.model import Model, require_model
from holonom.names import listing
from holonom.simulation.settings import resolve_settings
from holonom.system.redundancy import not_unique

_MOST_MASSES_SHOWN = 20


@dataclass
class Report:
    """What `check` finds out about a model."""

    name: str
    dimensions: int
    degrees_of_freedom: int
    constraint_rows: int
    redundant_rows: int
    masses: dict[str, float]
    not_unique: list[str]
    notes: list[str]
    warnings: list[str]

    def __str__(self) -> str:
        lines = [
            ("model", f"{self.name}, {self.dimensions}D"),
            ("degrees of freedom", str(self.degrees_of_freedom)),
            ("constraint rows", str(self.constraint_rows)),
            ("redundant rows", str(self.redundant_rows)),
            ("total mass", f"{sum(self.masses.values()):.6g} kg"),
            *((f"  {name}", f"{mass:.6g} kg") for name, mass in list(self.masses.items())[:_MOST_MASSES_SHOWN]),
        ]
        if len(self.masses) > _MOST_MASSES_SHOWN:
            lines.append(("", f"and {len(self.masses) - _MOST_MASSES_SHOWN:,} more"))
        if self.not_unique:
            lines.append(("not unique", listing(self.not_unique, 24)))
        lines += [("note", note) for note in self.notes] + [("warning", warning) for warning in self.warnings]
        return "\n".join(f"{label:<19} {text}" for label, text in lines)

    __repr__ = __str__


def check(model: Model) -> Report:
    """Validate and assemble a model, and count its freedoms. A mistake raises an InputError."""
    require_model(model)
    settings, assembled = resolve_settings(model), assemble_model(model)
    check_honoured(settings.method, assembled)
    redundancy, warnings = assembled.redundancy, list(assembled.warnings)
    open_ended = not_unique(assembled.manifold, redundancy, all_columns(model)) if redundancy.count else []
    if assembled.freedoms == 0 and not any(element.live for element in assembled.mechanism.elements):
        warnings.append("The constraints leave no freedom, so nothing will move.")
    masses = {node.name: float(node.mass) for node in assembled.mechanism.nodes[:-1] if not node.beam}
    masses |= {name: sum(node.mass for node in mesh.nodes) for name, mesh in assembled.mechanism.meshes.items()}
    counts = (assembled.freedoms, assembled.cartesian.rows, redundancy.count)
    return Report(model.name, model.dimensions, *counts, masses, open_ended, assembled.notes, warnings)
