"""Supernodal LDLᵀ without pivoting. The panels end up holding L D, and `inverse` holds 1/D."""

from holonom.codegen.kernels import kernel
from holonom.codegen.structs import Floats, shifted
from holonom.linalg.pattern import Pattern


@kernel
def factor_ldl(p: Pattern, panels: Floats, active: Floats, inverse: Floats, scaled: Floats) -> None:
    """A = L D Lᵀ in place: for each pivot k, Aᵢⱼ −= Aᵢₖ Aⱼₖ / Aₖₖ for i ≥ j > k.

    `panels` (stored,) holds the lower triangle of A. `active`, `inverse` and the scratch `scaled` are (size,).
    An unknown whose `active` is 0 is left out, as if its row and column were not there.
    """
    for block in range(p.blocks):
        first = p.first[block]
        width = p.first[block + 1] - first
        height = p.row_start[block + 1] - p.row_start[block]
        panel = shifted(panels, p.panel_start[block])
        rows = shifted(p.rows, p.row_start[block])
        # Eliminate within the block's own panel.
        for k in range(width):
            # 1 / pivot if active, and 0 if not. It is arithmetic since `active` may be a symbol, which can't branch.
            weight = active[first + k]
            inverse[first + k] = weight / (panel[k * height + k] * weight + (1.0 - weight))
            for j in range(k + 1, width):
                ratio = panel[k * height + j] * inverse[first + k]
                for i in range(j, height):
                    panel[j * height + i] -= panel[k * height + i] * ratio
        # Subtract the Schur complement from the later panels, a column at a time.
        relative = p.relative
        target = -1
        for j in range(width, height):
            if p.block_of[rows[j]] != target:
                target = p.block_of[rows[j]]
                match_rows(p, block, j, target)
            column = (rows[j] - p.first[target]) * (p.row_start[target + 1] - p.row_start[target])
            into = shifted(panels, p.panel_start[target] + column)
            for k in range(width):
                scaled[k] = panel[k * height + j] * inverse[first + k]
            for i in range(j, height):
                entry = into[relative[i]]
                for k in range(width):
                    entry -= panel[k * height + i] * scaled[k]
                into[relative[i]] = entry


@kernel
def match_rows(p: Pattern, block: int, start: int, target: int) -> None:
    """Set `p.relative` so that row i of `block` is row relative[i] of `target`, for i ≥ start."""
    rows = shifted(p.rows, p.row_start[block])
    target_rows = shifted(p.rows, p.row_start[target])
    at = 0
    for i in range(start, p.row_start[block + 1] - p.row_start[block]):
        while target_rows[at] < rows[i]:
            at += 1
        p.relative[i] = at


@kernel
def substitute_ldl(p: Pattern, panels: Floats, inverse: Floats, x: Floats) -> None:
    """x ← L⁻ᵀ D⁻¹ L⁻¹ x, with x (size,) in the order of elimination."""
    for block in range(p.blocks):
        first = p.first[block]
        height = p.row_start[block + 1] - p.row_start[block]
        panel = shifted(panels, p.panel_start[block])
        rows = shifted(p.rows, p.row_start[block])
        for k in range(p.first[block + 1] - first):
            value = x[first + k] * inverse[first + k]
            x[first + k] = value
            for i in range(k + 1, height):
                x[rows[i]] -= panel[k * height + i] * value
    for block in range(p.blocks - 1, -1, -1):
        first = p.first[block]
        height = p.row_start[block + 1] - p.row_start[block]
        panel = shifted(panels, p.panel_start[block])
        rows = shifted(p.rows, p.row_start[block])
        for k in range(p.first[block + 1] - first - 1, -1, -1):
            total = 0.0
            for i in range(height - 1, k, -1):
                total += panel[k * height + i] * x[rows[i]]
            x[first + k] -= total * inverse[first + k]
