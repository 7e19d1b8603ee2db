"""Python, called from compiled code."""

import ctypes
from collections.abc import Callable

import numpy as np

from holonom.codegen.native import SIGNATURE
from holonom.codegen.structs import Function


class Callback(Function):
    """`out = function(t, y)`. An exception can't cross compiled code: it is kept, and NaNs bring the run to its end."""

    def __init__(self, function: Callable[[float, np.ndarray], object], size: int, out_size: int) -> None:
        self.raised: BaseException | None = None

        def view(address: int, count: int) -> np.ndarray:
            return np.ctypeslib.as_array((ctypes.c_double * count).from_address(address))

        def entry(_owner: int, t: float, y: int, out: int) -> int:
            given = view(y, size).copy()
            result = view(out, out_size)
            result[:] = np.nan
            try:
                if self.raised is None:
                    # A step that is about to be rejected may well overflow.
                    with np.errstate(all="ignore"):
                        result[:] = function(t, given)
            except OverflowError:
                pass
            except BaseException as error:
                self.raised = error
            return 0

        self._entry = SIGNATURE(entry)
        super().__init__(code=ctypes.cast(self._entry, ctypes.c_void_p).value)

    def check(self) -> None:
        """Raise what the function raised."""
        if self.raised is not None:
            raise self.raised
