"""Whether the parts' laws hold in a pose at all, as that of a rope does only while it wraps its pulleys."""

import numpy as np

from holonom.equations.outputs import watchers
from holonom.parts.terms import Fault
from holonom.system.manifold import Manifold


def fault_at(manifold: Manifold, y: np.ndarray) -> Fault | None:
    """The first guard that fails in a Cartesian state."""
    if not any(group.terms.guards for group in manifold.equations.parts):
        return None
    paths, stages = watchers(manifold.equations)
    margins = np.zeros(len(paths))
    manifold.run(stages, y, margins)
    failed = (path for path, margin in zip(paths, margins, strict=True) if isinstance(path, Fault) and margin < 0)
    return next(failed, None)
