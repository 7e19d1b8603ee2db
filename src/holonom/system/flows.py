"""The parts of a model's Flow that are the same for a single run and for lanes."""

import numpy as np

from holonom.codegen.kernels import compiled
from holonom.codegen.structs import Function
from holonom.equations.formulation import Formulation
from holonom.system.assembled import AssembledModel
from holonom.system.flow import DIVERGED_BEYOND, Flow, RowChooser, add_user_states, blank_flow, choose_rows


def flow_of(equations: Formulation, assembled: AssembledModel, lanes: int = 1) -> Flow:
    """A flow with the sizes and the scales of these equations, and no functions yet."""
    flow = blank_flow(equations.size, equations.positions, equations.state.controlled.stop, lanes)
    flow.unit = np.repeat(np.pad(equations.unit, (0, len(equations.state.user_state_of))), lanes)
    if equations.state.user_state_of:
        places = np.arange(lanes * equations.state.user_states.start, flow.controlled)
        add_user_states(flow, places, np.repeat(list(assembled.state_sizes.values()), lanes))
    flow.length = assembled.mechanism.length
    flow.share = 0.1
    flow.bound = DIVERGED_BEYOND
    return flow


def row_chooser_of(equations: Formulation, choose: Function, lanes: int = 1) -> RowChooser:
    """A chooser with the sizes and the scales of these equations, and no memory or `matrices` yet."""
    chooser = RowChooser(code=compiled(choose_rows), choose=choose, lanes=lanes, unit=equations.unit)
    chooser.positions = equations.positions
    chooser.rows = equations.rows
    chooser.entries = len(equations.saddle.entries.a)
    return chooser
