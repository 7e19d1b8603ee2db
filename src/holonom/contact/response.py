"""`Response`: how the mechanism moves, with no contact and under an impulse, in the coordinates of its state.

The rest of contact works on the nodes' twists. Only the kernels of this file know whether the state is Cartesian or
holds joint coordinates. Joints are not rows of the contact problem: they act through the factors of the saddle-point
matrix [M Gᵀ; G 0], whose inverse on the speeds is written M⁻¹ here.
"""

import numpy as np

from holonom.codegen.kernels import call, copy, fill, kernel
from holonom.codegen.program import Call, Place, each
from holonom.codegen.structs import Floats, Function, Ints, Struct, shifted
from holonom.contact.nodes import NO_SPEED, Nodes
from holonom.equations.joint_space import JointSpace
from holonom.equations.state import StateLayout, indices
from holonom.system.joint_system import JointSystem
from holonom.system.system import System


class Places(Struct):
    """What contact needs of the `StateLayout`, as indices into the state."""

    speeds: int  # the first speed
    speed_count: int
    drive_work: int
    damper_work: int
    impact_work: int
    friction_work: int


class Response(Struct):
    nodes: Nodes
    places: Places
    free_rate: Function  # y' with no contact. It leaves the factors of that pose for `respond`
    respond: Function  # turns the force f in `load` into M⁻¹ f, in place and in `along_speeds`
    load: Floats  # (load_size,) along the Cartesian speeds, and then the joints' rows where those are Cartesian
    load_size: int
    along_speeds: Floats  # (speed_count,) a response, or a move in m and rad. It is `load` in Cartesian coordinates
    displace: Function  # moves the positions of a state by `along_speeds`
    has_motions: int  # whether some joints' rows depend on time
    add_motion_power: Function  # adds to out[0] what those rows do against the load of the last `respond`
    has_delassus: int  # whether the next two are there
    delassus: Function  # see `PathDelassus`
    members: Ints  # its contacts
    # The rest serves joint coordinates alone.
    in_joint_coordinates: int
    to_cartesian: Function  # from the state to the Cartesian state
    to_cartesian_rates: Function  # from the accelerations in `along_speeds` to Cartesian ones in `load`
    cartesian_state: Floats  # of the state that was last read
    cartesian_speeds: Floats  # the speeds within `cartesian_state`
    speed_change: Floats  # (speed_count,) what impulses have added since the speeds were read, in m/s and rad/s


@kernel
def _set_twists(response: Response, cartesian: Floats) -> None:
    nodes = response.nodes
    for k in range(6 * nodes.count):
        at = nodes.speed_index[k]
        nodes.twist[k] = 0.0 if at == NO_SPEED else cartesian[at]
    if response.in_joint_coordinates:
        fill(response.speed_change, response.places.speed_count)


@kernel
def read_speeds(response: Response, y: Floats) -> Floats:
    """Set the nodes' twists from a state. Returns its Cartesian state."""
    if response.in_joint_coordinates:
        call(response.to_cartesian, 0.0, y, response.cartesian_state)
        _set_twists(response, response.cartesian_speeds)
        return response.cartesian_state
    _set_twists(response, shifted(y, response.places.speeds))
    return y


@kernel
def read_accelerations(response: Response, y: Floats, rate: Floats) -> None:
    """Put the nodes' accelerations in place of their twists, from a state and its rate."""
    accelerations = shifted(rate, response.places.speeds)
    if response.in_joint_coordinates:
        copy(accelerations, response.along_speeds, response.places.speed_count)
        call(response.to_cartesian_rates, 0.0, y, response.load)
        accelerations = response.load
    _set_twists(response, accelerations)


@kernel
def write_speeds(response: Response, y: Floats) -> None:
    """Bring what impulses did to the twists into the state, or the rate, that those were read from."""
    nodes = response.nodes
    speeds = shifted(y, response.places.speeds)
    if response.in_joint_coordinates:
        for k in range(response.places.speed_count):
            speeds[k] += response.speed_change[k]
    else:
        for k in range(6 * nodes.count):
            if nodes.speed_index[k] != NO_SPEED:
                speeds[nodes.speed_index[k]] = nodes.twist[k]


@kernel
def apply_load(response: Response) -> None:
    """v += M⁻¹ p, for the generalised impulse p in `load`."""
    nodes = response.nodes
    call(response.respond, 0.0, response.load, response.load)
    for k in range(6 * nodes.count):
        if nodes.speed_index[k] != NO_SPEED:
            nodes.twist[k] += response.load[nodes.speed_index[k]]
    if response.in_joint_coordinates:
        for k in range(response.places.speed_count):
            response.speed_change[k] += response.along_speeds[k]


@kernel
def move_positions(response: Response, t: float, y: Floats, h: float) -> None:
    """q ← q ⊕ h v, in place."""
    speeds = shifted(y, response.places.speeds)
    for k in range(response.places.speed_count):
        response.along_speeds[k] = h * speeds[k]
    call(response.displace, t, y, y)


@kernel
def predict_speeds(response: Response, rate: Floats, h: float, y: Floats) -> None:
    """v += h v' in y, for all speeds but the velocities of free nodes, which the ground may be holding still."""
    nodes = response.nodes
    speeds = shifted(y, response.places.speeds)
    accelerations = shifted(rate, response.places.speeds)
    if response.in_joint_coordinates:
        for k in range(response.places.speed_count):
            speeds[k] += h * accelerations[k]
    else:
        for k in range(6 * nodes.count):
            at = nodes.speed_index[k]
            is_angular = k % 6 >= 3
            if at != NO_SPEED and (is_angular or nodes.jointed[k // 6]):
                speeds[at] += h * accelerations[at]


def make_response(system: System, nodes: Nodes) -> Response:
    equations = system.equations
    if isinstance(system, JointSystem):
        response = make_reader(system, nodes)
        _bind_joint_coordinates(response, system)
    else:
        response = Response(nodes=nodes, places=_places(equations.state))
        _bind_cartesian(response, system)
    if stages := equations.row_power(Place("out", 0)):
        response.has_motions = True
        response.add_motion_power = system.compile(equations.frames + stages)
    return response


def make_reader(system: JointSystem, nodes: Nodes) -> Response:
    """A response that serves `read_speeds` alone."""
    eq = system.equations
    response = Response(nodes=nodes, places=_places(eq.state), in_joint_coordinates=True, to_cartesian=system.lift)
    response.cartesian_state = np.zeros(eq.layout.state.size)
    response.cartesian_speeds = response.cartesian_state[eq.layout.state.speeds]
    response.speed_change = np.zeros(eq.velocities)
    return response


def _places(state: StateLayout) -> Places:
    places = Places(speeds=state.speeds.start, speed_count=len(indices(state.speeds)))
    places.drive_work, places.damper_work = indices(state.work)
    places.impact_work, places.friction_work = indices(state.contact_work)
    return places


def _bind_cartesian(response: Response, system: System) -> None:
    eq = system.cartesian
    response.free_rate = system.flow("none").rate
    response.respond = system.bind(eq.saddle.solve(eq.x) + eq.free_accelerations())
    response.load = response.along_speeds = eq.work[eq.x.index :]
    response.load_size = eq.velocities + eq.rows
    response.displace = system.bind(eq.displacement())


def _bind_joint_coordinates(response: Response, system: JointSystem) -> None:
    """With T from joint speeds to Cartesian ones, the response is T M⁻¹ Tᵀ at the pose that `free_rate` kept."""
    eq = system.equations
    assert isinstance(eq, JointSpace)
    response.to_cartesian_rates = system.compile(eq.pushed(with_bias=True))
    response.load = eq.work[eq.x.index :]
    response.load_size = eq.layout.velocities
    response.along_speeds = eq.work[eq.solution.index :]
    response.displace = system.compile(eq.displacement())

    y, out, kept = Place("y", 0), Place("out", 0), Place("inputs", 0)
    pose = np.zeros(eq.size)
    factor = [*each(eq.size, lambda x: x, kept, y), Call(system.matrices, y, out), *eq.saddle.factor()]
    response.free_rate = system.bind([Call(system.flow("none").rate, y, out), *factor], inputs=pose)
    right_side = range(eq.solution.index, eq.solution.index + eq.velocities + eq.rows)
    to_joints = Call(system.compile(eq.pulled(), right_side), kept, out)
    to_nodes = Call(system.compile(eq.pushed(with_bias=False)), kept, out)
    response.respond = system.bind([to_joints, *eq.saddle.solve(eq.solution), to_nodes], inputs=pose)
