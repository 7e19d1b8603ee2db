"""What the searches for an equilibrium share: the stops and the held joints, and the pose that is reported."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from holonom.analysis.pose import Pose
from holonom.equations.cartesian import Cartesian
from holonom.equations.compliance import Compliance
from holonom.equations.state import Extras
from holonom.model.columns import all_columns, contact_columns, find_column, is_reaction, main_positions
from holonom.system.assembled import AssembledModel
from holonom.system.redundancy import not_unique


class Bound(NamedTuple):
    """A stop keeps sign * (column − value) from being negative. With a sign of 0 the column is held at the value."""

    joint: str
    column: str
    value: float
    sign: float
    stop: int  # its place among the mechanism's stops, or -1 for a joint that is held


def bounds_of(assembled: AssembledModel, held: Sequence[str]) -> list[Bound]:
    """One for each held joint, and one for each stop of the others."""
    positions = assembled.read([f"{name}.position" for name in held], assembled.start)
    bounds = [Bound(name, f"{name}.position", x, 0.0, -1) for name, x in zip(held, positions, strict=True)]
    stops = [(element, stop) for element in assembled.mechanism.elements for stop in element.stop_settings]
    for index, (element, stop) in enumerate(stops):
        if stop.column and element.name not in held:
            bounds.append(Bound(element.name, f"{element.name}.{stop.column}", stop.limit, stop.side, index))
    return bounds


def resting_pose(
    assembled: AssembledModel,
    y: np.ndarray,
    bounds: Sequence[Bound],
    pushes: np.ndarray,
    compliance: Compliance | None = None,
) -> Pose:
    """The columns come from the equations that take the forces of stops as inputs."""
    model = assembled.model
    names = all_columns(model) + (contact_columns(model) if compliance else [])
    equations = Cartesian.of(
        assembled.mechanism, assembled.cartesian.weights, Extras(contact=True, compliance=compliance)
    )
    layout = equations.layout
    if compliance:
        compliance.gaps(0.0, y, equations.inputs[layout.pair_columns.index :])
    for bound, push in zip(bounds, pushes, strict=True):
        if bound.sign:
            equations.inputs[layout.stop_forces.index + 3 * bound.stop] = push * bound.sign
        else:
            equations.inputs[layout.efforts.index + layout.actuated[bound.joint]] = push
    values = dict(zip(names, assembled.read(names, y, equations).tolist(), strict=True))
    efforts = {f"{name}.effort" for name, joint in model.joints.items() if joint.has_position}
    reactions = [name for name in names if is_reaction(*find_column(model, name)[1:])]
    shown = [name for name in reactions if name not in efforts or values[name]]
    stresses = [f"{name}.stress" for name, beam in model.beams.items() if beam.section]
    pose = Pose(assembled, y, values, [*main_positions(model), *model.states, *shown, *stresses])
    pose._holding = {bound.joint: push for bound, push in zip(bounds, pushes.tolist(), strict=True) if not bound.sign}
    pose.not_unique = not_unique(assembled.manifold, assembled.redundancy, reactions)
    return pose
