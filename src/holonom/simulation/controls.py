"""A model's controls as inputs of its compiled code: each parameter NAME.ctrl, or with none each JOINT.effort."""

import numpy as np

from holonom.codegen.kernels import call, compiled, kernel
from holonom.codegen.program import Call, Place, Reader, Stage, Store
from holonom.codegen.structs import Code, Floats, Function, invoke
from holonom.errors import InputError
from holonom.methods.contact_stepper import ContactStepper
from holonom.model.model import Model
from holonom.model.validation import drivable_joints
from holonom.simulation.driver import Driver
from holonom.simulation.driver_data import DriverData
from holonom.switching.record import start_switches
from holonom.system.system import System

NOT_FINITE = 1


class Controls(Function):
    """Called with the controls as `y`, it holds them from the stepper's present time on."""

    count: int
    write: Function  # copies y to the inputs of the equations
    driver: DriverData
    restarts: int  # 1 if the stepper must be told that the forces have jumped
    choose_modes: Code  # of the switches, or 0 if the controls can turn none


@kernel
def hold_controls(c: Controls, _t: float, values: Floats, _out: Floats) -> int:
    """Returns NOT_FINITE, and changes nothing, if a value is not."""
    for i in range(c.count):
        if not np.isfinite(values[i]):
            return NOT_FINITE
    d = c.driver
    s = d.stepper
    call(c.write, s.t, values, values)
    if c.restarts:
        s.restarted = 1
    if c.choose_modes:
        invoke(c.choose_modes, d.switching, s.t, s.y, s.y)
        s.restarted = d.is_stale = 1
    return 0


def control_names(model: Model) -> list[str]:
    supplied = {joint for controller in model.controllers.values() for joint in controller.joints}
    return list(_actuators(model)) or [f"{joint}.effort" for joint in drivable_joints(model) if joint not in supplied]


def _actuators(model: Model) -> tuple[str, ...]:
    plain = (name for name, value in model.parameters.items() if not isinstance(value, str))
    return tuple(name for name in plain if name.endswith(".ctrl"))


def with_controls(model: Model) -> Model:
    """A copy whose compiled code takes the controls as inputs."""
    twin = model.copy()
    twin._controls = _actuators(model)
    if not twin._controls:
        twin._actuated = drivable_joints(model)
    return twin


def takes_controls(model: Model) -> bool:
    return bool(model._controls) if _actuators(model) else model._actuated == drivable_joints(model)


def present_controls(system: System) -> np.ndarray:
    model = system.model
    if takes_controls(model):
        return system.equations.inputs[_places(system, control_names(model))]
    return np.array([model.parameters.get(name, 0.0) for name in control_names(model)], float)


def _places(system: System, names: list[str]) -> np.ndarray:
    layout = system.equations.layout
    efforts = {f"{joint}.effort": layout.efforts.index + slot for joint, slot in layout.actuated.items()}
    return np.array([(efforts | layout.control_of)[name] for name in names], int)


def make_controls(system: System, driver: Driver, names: list[str] | None = None) -> Controls:
    """For a system of a model `with_controls`, or for the `names` of any that it takes as inputs."""
    names = names or control_names(system.model)
    controls = Controls(code=compiled(hold_controls), count=len(names), driver=driver.data)
    controls.write = system.kept(("write controls", *names), lambda: _writing(system, driver, names))
    controls.restarts = not isinstance(driver.stepper, ContactStepper)
    switches = driver.switches
    if switches is not None and system.model._controls and driver.data.guards:
        controls.choose_modes = compiled(start_switches)
    elif switches is not None and switches.can_slide:
        controls.choose_modes = switches.record.choose
    return controls


def _writing(system: System, driver: Driver, names: list[str]) -> Function:
    """The Cartesian equations, the switches and a Python controller's sensors each have inputs of their own."""
    readers = dict.fromkeys([system, system.in_cartesian])
    copies = [(own.equations.inputs, _places(own, names)) for own in readers]
    if system.model._controls:
        _require_live(system)
        if system.assembled.called_back:
            copies.append((system.sensors.equations.inputs, _places(system.sensors, names)))
        if driver.switches is not None:
            inputs = driver.switches.programs.inputs
            copies.append((inputs.values, np.array([inputs.parameters[name] for name in names])))
    calls: list[Stage] = []
    for values, places in copies:
        reader = Reader(1)
        stores = [Store(reader.read(Place("y", k)), Place("inputs", place)) for k, place in enumerate(places)]
        calls.append(Call(system.bind(reader.block(stores), inputs=values), Place("y", 0), Place("out", 0)))
    return system.bind(calls)


def _require_live(system: System) -> None:
    """Only a live key follows a control during a run."""
    model, elements = system.model, system.assembled.mechanism.by_path
    fixed: dict[str, object] = {f"parameters.{name}": value for name, value in model.parameters.items()}
    fixed["gravity"] = model.gravity
    for table, name, part in model.parts():
        live = elements[f"{table}.{name}"].live if table != "planes" else {}
        fixed |= {f"{table}.{name}.{key}": value for key, value in part.stated().items() if key not in live}
    for path, written in fixed.items():
        text = repr(written)
        if ".ctrl" in text and (used := [name for name in model._controls if name in text]):
            raise InputError(
                f"{path}: uses the control {used[0]}, but is fixed when a run starts. Use the control only in keys "
                "that may change with time, such as a joint's effort, or give the parameter another name."
            )
