"""The same model with each element of its beams in two, against which `verify` checks the mesh."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from holonom.equations.layout import Layout
from holonom.equations.mechanism import Mechanism
from holonom.linalg import algebra as alg
from holonom.linalg.pose import Pose
from holonom.model.beam_parts import HALFWAY
from holonom.model.columns import CONTACT_FORCES, find_column
from holonom.model.model import Model
from holonom.parts.beams.element import BeamElement
from holonom.system import poses


def halved(model: Model) -> Model:
    """Each node keeps its name, so joints, forces and expressions need no change."""
    fine = model.copy()
    fine._halved = True
    fine._changed()
    if model._start is not None:
        mechanism = Mechanism(fine)
        state = _finer_state(Mechanism(model), mechanism, model._start[1])
        fine._start = ([node.name for node in mechanism.nodes], state, model._start[2])
    return fine


def sources(model: Model, columns: Sequence[str]) -> dict[str, dict[str, float]]:
    """For each column of the model, those of the halved one whose weighted sum stands for it."""
    found, nodes = {}, model._beam_parts.nodes
    before = {name: last for names in nodes.values() for last, name in itertools.pairwise(names)}
    for column in columns:
        name, part, suffix = find_column(model, column)
        found[column] = {column: 1.0}
        if isinstance(part, BeamElement):
            found[column] = {column: 0.5, f"{name}{HALFWAY}.{suffix}": 0.5}
        elif suffix in CONTACT_FORCES:  # a node bears the contact of half of each element beside it
            name = model._beam_parts.aliases.get(name, name)
            beside = [x for x in (before.get(name), name) if x in model._beam_parts.elements]
            found[column] |= {f"{x}{HALFWAY}.{suffix}": 0.5 for x in beside}
    return found


def combined(fine: Mapping[str, np.ndarray], sums: Mapping[str, Mapping[str, float]]) -> dict[str, np.ndarray]:
    return {"t": fine["t"]} | {
        column: np.sum([weight * fine[name] for name, weight in terms.items()], axis=0)
        for column, terms in sums.items()
    }


def _finer_state(coarse: Mechanism, fine: Mechanism, y: np.ndarray) -> np.ndarray:
    """A new node lies where its element has its middle, and has the mean of its neighbours' speeds."""
    old, new = Layout(coarse), Layout(fine)
    origins = [
        pose @ Pose(alg.scale(-1.0, x.center)) for pose, x in zip(poses.read_poses(old, y), coarse.nodes, strict=True)
    ]
    speeds = np.split(y[old.state.speeds], old.velocity_start[1:-1])
    rigid = next(iter(coarse.meshes.values())).indices.start
    placed, moving = origins[:rigid], speeds[:rigid]
    for mesh in coarse.meshes.values():
        placed += mesh.halved([origins[i] for i in mesh.indices])
        moving += [x for i in mesh.indices[:-1] for x in (speeds[i], (speeds[i] + speeds[i + 1]) / 2)]
        moving.append(speeds[mesh.indices[-1]])
    state = np.concatenate([np.zeros(new.positions), *moving, y[old.state.speeds.stop :]])
    poses.write_poses(new, [pose @ Pose(node.center) for pose, node in zip(placed, fine.nodes, strict=False)], state)
    return state
