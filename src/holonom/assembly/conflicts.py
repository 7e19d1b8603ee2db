"""Words for what the assembly found: how far things moved, and which joints are in conflict."""

import numpy as np

from holonom.assembly.sparse import close_pose
from holonom.errors import InputError
from holonom.names import listing
from holonom.parts.element import GROUND_INDEX
from holonom.system.manifold import Manifold

ROUNDED_DIGITS = 1e-3  # stated values that disagree by less than this were rounded, not mistaken


def describe_move(manifold: Manifold, move: np.ndarray) -> list[str]:
    if manifold.size(move) < 1e-10:
        return []
    layout, nodes = manifold.layout, manifold.equations.mechanism.nodes
    turns = np.zeros(len(move))
    turns[manifold.equations.weights.spins] = move[manifold.equations.weights.spins]
    said = []
    for part, verb, unit in ((move - turns, "moved", "m"), (turns, "turned", "rad")):
        sizes = np.sqrt(np.add.reduceat(part**2, layout.velocity_start[:-1]))
        if manifold.size(part) > 1e-6 * manifold.size(move):
            said.append(f"{nodes[sizes.argmax()].name} {verb} most, by {sizes.max():.3g} {unit}")
    joints = manifold.equations.mechanism.model.joints.items()
    unplaced = [name for name, joint in joints if joint.pins_points and joint.at is None and joint.points is None]
    note = f"The pose as written didn't meet the constraints, so it was assembled: {', and '.join(said)}."
    if unplaced:
        note += f" With neither at nor points, a joint ties the two origins together: {listing(unplaced)}."
    return [note]


def open_loop(manifold: Manifold, y: np.ndarray, targets: np.ndarray | float = 0.0) -> InputError:
    """The error for a pose from which no step closes the joints."""
    numbering = manifold.equations.numbering
    elements, element_of_row = numbering.elements, numbering.element_of_row
    is_finite = np.isfinite(manifold.residual(y, targets))
    if not is_finite.all():
        path = elements[element_of_row[is_finite.argmin()]].path
        return InputError(f"{path}: has no finite value in the starting pose. Check its expression and the pose.")
    # With the tree closed, all of the gap is in the joint that closes the loop.
    mask = manifold.mask.copy()
    manifold.mask[manifold.entries.loop_rows] = 0
    y, _ = close_pose(manifold, y, targets * manifold.mask)
    manifold.mask[:] = mask
    residual = manifold.residual(y, targets)
    worst = int(np.abs(residual / manifold.scales).argmax())
    index, unit = int(element_of_row[worst]), numbering.units[worst]
    gap = float(np.linalg.norm(residual[(element_of_row == index) & (numbering.units == unit)]))
    amount = f"{gap:.2g} {unit}".strip()
    names = listing((elements[i].path for i in _loop_through(manifold, index)), 12)
    return InputError(
        f"These can't all be met: {names}. A gap of about {amount} is left at {elements[index].path}. "
        "Check the lengths and the points of these parts, or write a pose that is nearer to closed."
    )


def _loop_through(manifold: Manifold, index: int) -> list[int]:
    """A constraint element, and the tree's joints on the way between its nodes."""
    numbering = manifold.equations.numbering
    element = numbering.elements[index]
    ends = list(element.nodes) if element.is_joint else [*numbering.touched[index], GROUND_INDEX]
    neighbours: dict[int, list[tuple[int, int]]] = {}
    for joint in manifold.equations.tree:
        a, b = numbering.elements[joint].nodes
        neighbours.setdefault(a, []).append((joint, b))
        neighbours.setdefault(b, []).append((joint, a))
    root = ends[0]
    came_from = {root: (index, root)}
    queue = [root]
    for node in queue:
        for joint, other in neighbours.get(node, ()):
            if other not in came_from:
                came_from[other] = (joint, node)
                queue.append(other)
    loop = {index}
    for node in ends:
        while node in came_from and node != root:
            joint, node = came_from[node]
            loop.add(joint)
    return sorted(loop)


def velocity_conflict(manifold: Manifold, stated: np.ndarray, misfit: float) -> str:
    """Raise an error that names the rows in conflict, or return a note if they disagree only by rounding."""
    numbering = manifold.equations.numbering
    # Rows that contradict each other pull against each other, with multipliers far above the rest.
    pull = np.abs(np.nan_to_num(manifold.multipliers * manifold.scales, nan=1.0))
    involved = pull > 1e-3 * pull.max()
    given, others = (
        [numbering.elements[i].path for i in np.unique(numbering.element_of_row[involved & chosen])]
        for chosen in (stated, ~stated)
    )
    if not given:
        raise InputError(f"No starting velocity meets all of {listing(others)}. Remove a motion or a constraint.")
    if misfit < ROUNDED_DIGITS:
        return (
            f"The velocities stated on {listing(given)} were changed by {misfit:.1e} of their size to fit the joints."
        )
    raise InputError(
        f"The velocities stated on {listing(given)} can't be kept: they conflict with "
        f"{listing(others) or 'each other'}. State fewer of them; those left out follow from the joints."
    )
