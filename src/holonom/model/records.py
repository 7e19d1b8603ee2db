"""The tables of the model file, and the record that each holds."""

from collections.abc import Mapping

from holonom.model import parts
from holonom.model.tables import Table
from holonom.parts.keys import Written
from holonom.parts.kind import Typed
from holonom.parts.record import Part
from holonom.parts.record import make_record as make_record
from holonom.parts.registry import CONSTRAINTS, FORCES, JOINTS, SENSORS, Registry

PLAIN_TABLES: dict[str, type[Part]] = {
    "particles": parts.Particle,
    "bodies": parts.Body,
    "beams": parts.Beam,
    "planes": parts.Plane,
    "probes": parts.Probe,
    "events": parts.Event,
    "states": parts.State,
    "tables": Table,
}
TYPED_TABLES: dict[str, Registry] = {"joints": JOINTS, "forces": FORCES, "constraints": CONSTRAINTS, "sensors": SENSORS}
TABLES = (
    "particles",
    "bodies",
    "beams",
    "joints",
    "forces",
    "constraints",
    "planes",
    "probes",
    "sensors",
    "events",
    "states",
    "tables",
)


def make_part(table: str, name: str, keys: Mapping[str, Written], old: Part | None = None) -> Part:
    """The part that `keys` describe in this table, perhaps in place of an `old` one."""
    where = f"{table}.{name}"
    if table in PLAIN_TABLES:
        return make_record(PLAIN_TABLES[table], where, keys)
    return TYPED_TABLES[table].make(where, keys, type(old) if isinstance(old, Typed) else None)
