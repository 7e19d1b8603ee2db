"""Multibody dynamics at compiled speed."""

import importlib
from typing import TYPE_CHECKING, Any

from holonom import notebook, reading
from holonom.errors import HolonomError, HolonomWarning, InputError, SimulationError

if TYPE_CHECKING:
    from holonom.analysis.comparison import compare
    from holonom.analysis.control import computed_torque, lqr, operational_space, pd
    from holonom.analysis.dynamics import Dynamics
    from holonom.analysis.equilibrium import equilibrium
    from holonom.analysis.export import to_casadi
    from holonom.analysis.fitting import fit
    from holonom.analysis.kinematics import inverse_kinematics, jacobian
    from holonom.analysis.linear_response import simulate_linear
    from holonom.analysis.linearization import linearize
    from holonom.analysis.sensitivities import sensitivity
    from holonom.analysis.sizing import size
    from holonom.analysis.travel import travel
    from holonom.batch.designs import grid, samples
    from holonom.batch.learning import make_env, make_vector_env
    from holonom.batch.results import load_sweep
    from holonom.batch.rollouts import rollout
    from holonom.batch.sweeps import sweep
    from holonom.formats.models import load, save
    from holonom.methods.equations import Equations
    from holonom.model.model import Model
    from holonom.simulation.ode import solve_ode
    from holonom.simulation.report import check
    from holonom.simulation.result import Result, load_result
    from holonom.simulation.run import simulate
    from holonom.simulation.simulator import Simulator
    from holonom.view.animation import animate
    from holonom.view.live import live

__version__ = "0.1.0"
__all__ = [
    "Dynamics",
    "Equations",
    "HolonomError",
    "HolonomWarning",
    "InputError",
    "Model",
    "Result",
    "SimulationError",
    "Simulator",
    "animate",
    "check",
    "compare",
    "computed_torque",
    "equilibrium",
    "fit",
    "grid",
    "inverse_kinematics",
    "jacobian",
    "linearize",
    "live",
    "load",
    "load_result",
    "load_sweep",
    "lqr",
    "make_env",
    "make_vector_env",
    "operational_space",
    "pd",
    "rollout",
    "samples",
    "save",
    "sensitivity",
    "simulate",
    "simulate_linear",
    "size",
    "solve_ode",
    "sweep",
    "to_casadi",
    "travel",
]

# Each name is imported when it is first used, so that a command pays only for what it needs.
_HOMES = {
    "analysis.comparison": ("compare",),
    "analysis.control": ("computed_torque", "lqr", "operational_space", "pd"),
    "analysis.dynamics": ("Dynamics",),
    "analysis.equilibrium": ("equilibrium",),
    "analysis.export": ("to_casadi",),
    "analysis.fitting": ("fit",),
    "analysis.kinematics": ("inverse_kinematics", "jacobian"),
    "analysis.linear_response": ("simulate_linear",),
    "analysis.linearization": ("linearize",),
    "analysis.sensitivities": ("sensitivity",),
    "analysis.sizing": ("size",),
    "analysis.travel": ("travel",),
    "batch.designs": ("grid", "samples"),
    "batch.learning": ("make_env", "make_vector_env"),
    "batch.results": ("load_sweep",),
    "batch.rollouts": ("rollout",),
    "batch.sweeps": ("sweep",),
    "formats.models": ("load", "save"),
    "model.model": ("Model",),
    "simulation.ode": ("solve_ode",),
    "simulation.report": ("check",),
    "simulation.result": ("Result", "load_result"),
    "simulation.run": ("simulate",),
    "simulation.simulator": ("Simulator",),
    "methods.equations": ("Equations",),
    "view.animation": ("animate",),
    "view.live": ("live",),
}

notebook.PROVIDERS.append("holonom.view.notebook")
reading.PROVIDERS.append("holonom.formats.models")


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = found = getattr(importlib.import_module(f"holonom.{module}"), name)
            return found
    raise AttributeError(f"module 'holonom' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
