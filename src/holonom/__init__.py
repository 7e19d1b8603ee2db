"""Multibody dynamics at compiled speed."""

import importlib
from typing import TYPE_CHECKING, Any

from holonom.errors import HolonomError, HolonomWarning, InputError, SimulationError

if TYPE_CHECKING:
    from holonom.analysis.comparison import compare
    from holonom.formats.models import load, save
    from holonom.model.model import Model
    from holonom.simulation.ode import solve_ode
    from holonom.simulation.report import check
    from holonom.simulation.result import Result, load_result
    from holonom.simulation.run import simulate
    from holonom.simulation.simulator import Simulator
    from holonom.system.dense import Equations

__version__ = "0.1.0"
__all__ = [
    "Equations",
    "HolonomError",
    "HolonomWarning",
    "InputError",
    "Model",
    "Result",
    "SimulationError",
    "Simulator",
    "check",
    "compare",
    "load",
    "load_result",
    "save",
    "simulate",
    "solve_ode",
]

# Each name is imported when it is first used, so that a command pays only for what it needs.
_HOMES = {
    "analysis.comparison": ("compare",),
    "system.dense": ("Equations",),
    "formats.models": ("load", "save"),
    "model.model": ("Model",),
    "simulation.ode": ("solve_ode",),
    "simulation.report": ("check",),
    "simulation.result": ("Result", "load_result"),
    "simulation.run": ("simulate",),
    "simulation.simulator": ("Simulator",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = found = getattr(importlib.import_module(f"holonom.{module}"), name)
            return found
    raise AttributeError(f"module 'holonom' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
