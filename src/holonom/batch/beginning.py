"""`Beginning`: a run under any method, begun from compiled code in memory that another run has used."""

from holonom.codegen.kernels import call, copy, kernel
from holonom.codegen.structs import Code, Floats, Function, invoke
from holonom.collision.left_out import leave_out_overlaps
from holonom.contact.contacts import Contacts, find_contacts
from holonom.contact.search import Search
from holonom.simulation.driver_data import DriverData


class Beginning(Function):
    """Called with the start as `y` and the run's numbers as `out`. Returns 1 if a watched limit is broken there."""

    driver: DriverData
    observer: Function  # that writes the run's rows
    way_back: Function  # makes those two, and all that they lead to, as they were before any run
    vary: Function  # takes the run's numbers as y
    complete: Function  # works out what a method keeps beside the model's own state
    leave_out: Function  # given the start, leaves out of contact the shapes of a robot that overlap there
    forget: Code  # of a contact stepper, or 0
    start_switches: Code  # or 0 if there are none


class StartingOverlaps(Function):
    contacts: Contacts


@kernel
def leave_out_at(o: StartingOverlaps, t: float, y: Floats, _out: Floats) -> int:
    c = o.contacts
    find_contacts(c, t, y, 0.0, 0.0, 0.0)  # for the nodes' frames
    leave_out_overlaps(c.search.scene, t, c.search.frames)
    c.rows.count = 0
    return 0


class CompliantOverlaps(Function):
    find_forces: Function  # which leaves the nodes' frames in the search
    search: Search


@kernel
def leave_out_compliant(o: CompliantOverlaps, t: float, y: Floats, out: Floats) -> int:
    call(o.find_forces, t, y, out)
    leave_out_overlaps(o.search.scene, t, o.search.frames)
    return 0


@kernel
def begin_run(b: Beginning, _t: float, start: Floats, numbers: Floats) -> int:
    d = b.driver
    s = d.stepper
    call(b.way_back, 0.0, s.y, s.y)
    call(b.vary, 0.0, numbers, numbers)
    copy(start, s.y, s.flow.size)
    call(b.leave_out, s.t, s.y, s.y)
    call(b.complete, s.t, s.y, s.y)
    if b.forget:
        invoke(b.forget, s, s.t, s.y, s.y)
    if b.start_switches:
        invoke(b.start_switches, d.switching, s.t, s.y, s.y)
    is_outside = False
    if d.watched:
        call(d.watch, s.t, s.y, d.before)
        for i in range(d.watched):
            d.before[i] += d.slack[i]
            is_outside |= d.slack[i] > 0 and d.before[i] < 0
    return 1 if is_outside else 0
