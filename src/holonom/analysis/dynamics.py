"""`Dynamics`: the mass matrix, the bias, poses and Jacobians of a model's tree, compiled and batched."""

import threading
from collections.abc import Callable, Sequence

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from holonom.analysis.tree_graphs import TreeGraphs
from holonom.assembly.model import assemble_model
from holonom.codegen.kernels import call, compiled, kernel
from holonom.codegen.lowering import Compiled
from holonom.codegen.program import Place, Reader, Store, column, entries
from holonom.codegen.structs import Floats, Function, bound, shifted
from holonom.codegen.symbols import Symbol
from holonom.errors import InputError, tell
from holonom.model.model import Model, require_model
from holonom.names import listing, suggest
from holonom.simulation.state_arrays import UNIT_LENGTH, as_numbers, require_finite
from holonom.system.choice import choose_tree
from holonom.system.joint_system import JointSystem


class _OverRows(Function):
    """Called with rows of arguments as `y`, it fills the rows of `out`. Returns 1 + the first bad row, or 0."""

    function: Function  # of one row. Its last result is how far the quaternions are from unit length
    count: int
    arguments: int  # in a row
    results: int  # in a row


@kernel
def over_rows(f: _OverRows, t: float, y: Floats, out: Floats) -> int:
    for row in range(f.count):
        given, found = shifted(y, row * f.arguments), shifted(out, row * f.results)
        call(f.function, t, given, found)
        is_sound = found[f.results - 1] <= UNIT_LENGTH
        for k in range(f.arguments):
            is_sound &= np.isfinite(given[k])
        for k in range(f.results):
            is_sound &= np.isfinite(found[k])
        if not is_sound:
            return 1 + row
    return 0


class _Call:
    """One compiled function of q, and perhaps of v and a third array, which `names` names for messages."""

    def __init__(self, graphs: TreeGraphs, names: Sequence[str], graph: Symbol, shape: tuple[int, ...]) -> None:
        self._arrays, self._names, self._shape = graphs.arrays, names, shape
        symbols = (graphs.q, graphs.v, graphs.third)[: len(names)]
        ends = np.cumsum([0, *(symbol.numel() for symbol in symbols)]).tolist()
        self._slices = [slice(*ends[k : k + 2]) for k in range(len(names))]
        reader = Reader(1)
        given = column([reader.read(Place("y", k)) for k in range(ends[-1])])
        values = ca.vertcat(ca.vec(graph.T), graphs.arrays.quaternion_error(graphs.q))
        values = ca.substitute(values, ca.vertcat(*symbols), given)
        stages = reader.block([Store(value, Place("out", k)) for k, value in enumerate(entries(values))])
        self._function = Compiled(stages).bind(np.zeros(0), np.zeros(0))

        # A control loop calls with one state at a time, so the memory and the addresses for that are kept.
        self._single = self._over(1, ends[-1], values.numel())
        self._given, self._found = np.zeros(ends[-1]), np.zeros(values.numel())
        self._parts, self._result = [self._given[part] for part in self._slices], self._found[:-1].reshape(shape)
        self._of_one, self._lock = bound(self._single, self._given, self._found), threading.Lock()

    def _over(self, count: int, arguments: int, results: int) -> _OverRows:
        code = compiled(over_rows)
        return _OverRows(code=code, function=self._function, count=count, arguments=arguments, results=results)

    def __call__(self, *arguments: ArrayLike) -> np.ndarray:
        with self._lock:
            for part, given in zip(self._parts, arguments, strict=True):
                if type(given) is not np.ndarray or given.shape != part.shape or given.dtype != part.dtype:
                    break
                part[...] = given
            else:
                if not self._of_one(0.0):
                    return self._result.copy()
        return self._batch([as_numbers(name, given) for name, given in zip(self._names, arguments, strict=True)])

    def _batch(self, arguments: list[np.ndarray]) -> np.ndarray:
        leading = self._leading_shape(arguments)
        given, found = np.empty((*leading, self._given.size)), np.empty((*leading, self._found.size))
        for part, values in zip(self._slices, arguments, strict=True):
            given[..., part] = values
        if bad := self._over(found.size // self._found.size, self._given.size, self._found.size)(0.0, given, found):
            for name, values in zip(self._names, arguments, strict=True):
                require_finite(name, values, self._entries_of(name))
            self._arrays.require_unit_quaternions(arguments[0])
            where = f" for the state {[int(k) for k in np.unravel_index(bad - 1, leading)]}" if leading else ""
            raise InputError(
                f"Dynamics: the result is not finite{where}. The mass matrix is singular there, as for a link with no "
                "mass or inertia, or a force is undefined."
            )
        return found[..., :-1].reshape(*leading, *self._shape)

    def _leading_shape(self, arguments: list[np.ndarray]) -> tuple[int, ...]:
        for name, values in zip(self._names, arguments, strict=True):
            names = self._entries_of(name)
            if values.shape[-1:] != (len(names),):
                raise InputError(
                    f"{name}: has the shape {values.shape}, but must have ({len(names)},), or (states, {len(names)}) "
                    f"for a batch. Its entries go with: {listing(names, 12)}."
                )
        try:
            return np.broadcast_shapes(*(values.shape[:-1] for values in arguments))
        except ValueError:
            shapes = ", ".join(f"{name} {values.shape}" for name, values in zip(self._names, arguments, strict=True))
            raise InputError(f"The batches differ in size: {shapes}. Give each as many rows, or one state.") from None

    def _entries_of(self, name: str) -> list[str]:
        return self._arrays.q_names if name == "q" else self._arrays.v_names


class Dynamics:
    """M(q) v' + bias(q, v) = effort, for the model's tree alone: with no contact, stops, loops or actuators.

    `q` and `v` are as in `Simulator`. Each method also takes a leading batch axis, and is compiled at its first call.
    """

    q_names: list[str]
    v_names: list[str]
    q0: np.ndarray  # the model's start

    def __init__(self, model: Model) -> None:
        require_model(model)
        self._model = model = model.copy()
        model._controllers = {}
        assembled = assemble_model(model)
        tree = choose_tree(assembled.cartesian, "joint", "auto")
        if tree is None or not tree.links:
            raise InputError("Dynamics: nothing in the model can move. Give it a joint, or a free body.")
        system = JointSystem(assembled, tree)
        self._graphs = TreeGraphs(system)
        self._calls: dict[str, _Call] = {}
        self._compiling = threading.Lock()
        arrays = self._graphs.arrays
        self.q_names, self.v_names = list(arrays.q_names), list(arrays.v_names)
        self.q0 = arrays.read(0.0, system.start)[0]
        loops = [e.path for e in assembled.cartesian.numbering.elements if e.name not in tree.joints and e.constrains]
        left_out = [f"Dynamics is of the tree alone, and leaves out: {listing(loops)}."] if loops else []
        tell(assembled.warnings + left_out, model._told)

    def mass_matrix(self, q: ArrayLike) -> np.ndarray:
        """With the joints' armature."""
        return self._call("mass", ("q",), TreeGraphs.mass_matrix, (len(self.v_names),) * 2)(q)

    def bias(self, q: ArrayLike, v: ArrayLike) -> np.ndarray:
        """The efforts that balance gravity, the velocity terms, and the model's springs and dampers."""
        return self._call("bias", ("q", "v"), lambda g: g.inverse(ca.SX.zeros(g.v.shape)))(q, v)

    def inverse(self, q: ArrayLike, v: ArrayLike, a: ArrayLike) -> np.ndarray:
        """The efforts that give v' = a. A free body's are a force and a torque about its origin, in world axes."""
        return self._call("inverse", ("q", "v", "a"), lambda g: g.inverse(g.third))(q, v, a)

    def forward(self, q: ArrayLike, v: ArrayLike, effort: ArrayLike) -> np.ndarray:
        """The v' that these efforts give."""
        return self._call("forward", ("q", "v", "effort"), TreeGraphs.forward)(q, v, effort)

    def pose(self, name: str, q: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The position and the quaternion of a body or a probe. In 2D, the position and the angle."""
        size = self._model.dimensions

        def graph(graphs: TreeGraphs) -> Symbol:
            body, keys = self._body_of(name), ("angle",) if size == 2 else ("qw", "qx", "qy", "qz")
            attitude = graphs.columns([f"{body}.{key}" for key in keys]) if body else [0] if size == 2 else [1, 0, 0, 0]
            return ca.vertcat(graphs.columns([f"{name}.{axis}" for axis in "xyz"[:size]]), ca.SX(attitude))

        found = self._call(f"pose of {name}", ("q",), graph)(q)
        return found[..., :size], found[..., 2][()] if size == 2 else found[..., 3:]

    def jacobian(self, name: str, q: ArrayLike) -> np.ndarray:
        """From v to the velocity of a body's origin or a probe, and then its angular velocity, in world axes."""
        along, about = ("xy", "z") if self._model.dimensions == 2 else ("xyz", "xyz")
        speeds = len(self.v_names)

        def graph(graphs: TreeGraphs) -> Symbol:
            body = self._body_of(name)
            turning = graphs.jacobian([f"{body}.w{k}" for k in about]) if body else ca.SX.zeros(len(about), speeds)
            return ca.vertcat(graphs.jacobian([f"{name}.v{k}" for k in along]), turning)

        return self._call(f"jacobian of {name}", ("q",), graph, (len(along + about), speeds))(q)

    def center_of_mass(self, q: ArrayLike) -> np.ndarray:
        """Of all the model's mass, in the world."""
        return self._call("centre", ("q",), TreeGraphs.center_of_mass)(q)

    def __reduce__(self) -> tuple[type["Dynamics"], tuple[Model]]:
        """Machine code can't be copied or pickled, so a copy is built again."""
        return Dynamics, (self._model,)

    def _call(
        self, key: str, names: tuple[str, ...], graph: Callable[[TreeGraphs], Symbol], shape: tuple[int, ...] = ()
    ) -> _Call:
        if key not in self._calls:
            with self._compiling:
                values = graph(self._graphs)
                self._calls[key] = _Call(self._graphs, names, values, shape or (values.numel(),))
        return self._calls[key]

    def _body_of(self, name: str) -> str | None:
        """The body whose turning a point shares, if there is one."""
        model = self._model
        known = [*model.bodies, *model.probes, *model.particles]
        if name not in known:
            raise InputError(f'Dynamics: there is no body, probe or particle "{name}". {suggest(str(name), known)}')
        carrier = model.probes[name].on if name in model.probes else name
        return carrier if carrier in model.bodies else None
