"""What a row of output holds: the columns that were asked for, then the audit, then one spare entry."""

from collections.abc import Sequence

from holonom.codegen.program import Place, Stage, each
from holonom.equations.formulation import Formulation
from holonom.equations.outputs import Columns
from holonom.model.columns import find_column, is_reaction
from holonom.model.model import Model

# The audit's entries, from which the run's summary is made. Energies and work are in J, and drift in m and m/s.
TOTAL_ENERGY, KINETIC_ENERGY, POSITION_DRIFT, VELOCITY_DRIFT = 0, 1, 2, 3
DRIVE_WORK, DAMPER_WORK, IMPACT_WORK, FRICTION_WORK = 4, 5, 6, 7
AUDIT_SIZE = 8
_AUDITED_COLUMNS = ("energy.total", "energy.kinetic", "drift.position", "drift.velocity")

Names = Sequence[str | None]  # of columns. None leaves that entry of the row to another program


def row_size(columns: Names) -> int:
    return len(columns) + AUDIT_SIZE + 1


def row_stages(equations: Formulation, columns: Names, source: str) -> list[Stage]:
    """Write these columns and the audit. `source` is as for `Columns.stages`."""
    state, audit = equations.state, Place("out", len(columns))
    stages = Columns(equations, (*columns, *_AUDITED_COLUMNS), spare=len(columns) + AUDIT_SIZE).stages(source)
    works = each(2, lambda work: work, audit + DRIVE_WORK, Place("y", state.work.start))
    if state.extras.contact:
        works += each(2, lambda work: work, audit + IMPACT_WORK, Place("y", state.contact_work.start))
    else:
        works += each(2, lambda: 0.0, audit + IMPACT_WORK)
    return stages + works


def column_stages(equations: Formulation, columns: Names) -> list[Stage]:
    """Write these columns, and leave the audit as it is."""
    return Columns(equations, columns, len(columns) + AUDIT_SIZE).stages()


def split_reactions(model: Model, columns: Sequence[str]) -> tuple[Names, Names]:
    """The columns that are not reactions, and those that are. Both keep every column's place in the row."""
    reactions = {name for name in columns if is_reaction(*find_column(model, name)[1:])}
    return (
        [None if name in reactions else name for name in columns],
        [name if name in reactions else None for name in columns],
    )
