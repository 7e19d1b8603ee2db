"""The statics of a large structure that can't move. It needs no search, and so no dense matrices."""

from holonom.analysis.pose import Pose
from holonom.assembly.model import assemble_model
from holonom.contact.problem import touching
from holonom.model.columns import all_columns, find_column, is_reaction, main_positions
from holonom.model.compliance import has_compliance
from holonom.model.model import Model
from holonom.system.redundancy import not_unique

_FEWEST_NODES = 100  # for fewer, the dense search is quick


def rigid_pose(model: Model) -> Pose | None:
    """The start with its reactions, if the model is large, has no freedom, and meets no stop or shape."""
    if len(model.bodies) + len(model.particles) < _FEWEST_NODES or has_compliance(model):
        return None
    assembled = assemble_model(model)
    y = assembled.start.copy()
    y[assembled.cartesian.state.speeds] = 0.0
    has_stops = any(element.stop_settings for element in assembled.mechanism.elements)
    if assembled.freedoms or has_stops or touching(assembled, y, stops=False):
        return None
    names = all_columns(model)
    values = dict(zip(names, assembled.read(names, y).tolist(), strict=True))
    reactions = [name for name in names if is_reaction(*find_column(model, name)[1:])]
    shown = [name for name in reactions if values[name] or not name.endswith(".effort")]
    pose = Pose(assembled, y, values, main_positions(model) + shown)
    pose.not_unique = not_unique(assembled.manifold, assembled.redundancy, reactions)
    pose.stability = "stable"
    pose.notes += assembled.warnings
    return pose
