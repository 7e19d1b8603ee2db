"""An environment's observations, reward and ending as one compiled function over all its members."""

from collections.abc import Sequence

import numpy as np

from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Place, Reader, Store
from holonom.codegen.structs import bound
from holonom.codegen.symbols import Scalar
from holonom.equations.tracing import on_symbols
from holonom.model.model import Model


class Formulas:
    """Each of the `texts` is a name or an expression. Of `names` that are the same, the last counts.

    `inputs` has a row for each of the `names`, and a call gives a column for each of the `texts`.
    """

    def __init__(self, model: Model, texts: Sequence[str], names: Sequence[str], count: int) -> None:
        reader, members = Reader(count), np.arange(count)
        row_of = {name: row for row, name in enumerate(names)}
        curves = model.parameter_values().curves

        def lookup(name: str) -> Scalar:
            if name in row_of:
                return reader.read(Place("y", row_of[name] * count + members))
            return on_symbols(model.parameters[name], lookup, curves)

        values = [lookup(text) if text in row_of else on_symbols(text, lookup, curves) for text in texts]
        stores = [Store(value, Place("out", k + len(texts) * members)) for k, value in enumerate(values)]
        self._function = Compiled(reader.block(stores)).bind(np.zeros(0), np.zeros(0))
        self.inputs, self._values = np.zeros((len(names), count)), np.zeros((count, len(texts)))
        self._evaluate = bound(self._function, self.inputs, self._values)

    def __call__(self) -> np.ndarray:
        """The next call writes over the result."""
        self._evaluate(0.0)
        return self._values
