"""CasADi's scalar operations as LLVM text, on one double or on a vector of them."""

import struct
from collections.abc import Sequence

import casadi as ca

from holonom.codegen import lookup_calls
from holonom.errors import InputError

_ARITHMETIC = {ca.OP_ADD: "fadd", ca.OP_SUB: "fsub", ca.OP_MUL: "fmul", ca.OP_DIV: "fdiv"}
_COMPARISONS = {ca.OP_LT: "olt", ca.OP_LE: "ole", ca.OP_EQ: "oeq", ca.OP_NE: "une"}
_INTRINSICS = {ca.OP_SQRT: "sqrt", ca.OP_FABS: "fabs", ca.OP_FLOOR: "floor", ca.OP_CEIL: "ceil"}
_INTRINSICS[ca.OP_COPYSIGN] = "copysign"
_LIBRARY_NAMES = "exp log pow tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf fmod log1p expm1 hypot"
_LIBRARY = {getattr(ca, f"OP_{name.upper()}"): name for name in _LIBRARY_NAMES.split()}
_LIBRARY |= {ca.OP_CONSTPOW: "pow", ca.OP_REMAINDER: "remainder"}

_FOLDED = (0, 1, -1, 2, -2)  # LLVM has better instructions for these, if it sees them
_ANGLES_IN_A_VECTOR = 4

# π/2 in three parts. The first two have 26 bits or fewer, so their multiples are exact up to 2e8 rad.
_HALF_PI = (float.fromhex("0x1.921fb5p+0"), float.fromhex("0x1.110b46p-26"), float.fromhex("0x1.1a62633145c07p-54"))
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, and leaves that number in the low bits
# Minimax polynomials on [-π/4, π/4], with the coefficients of Sun's fdlibm.
_SINE = [-1.66666666666666324348e-01, 8.33333333332248946124e-03, -1.98412698298579493134e-04]
_SINE += [2.75573137070700676789e-06, -2.50507602534068634195e-08, 1.58969099521155010221e-10]
_COSINE = [4.16666666666666019037e-02, -1.38888888888741095749e-03, 2.48015872894767294178e-05]
_COSINE += [-2.75573143513906633035e-07, 2.08757232129817482790e-09, -1.13596475577881948265e-11]


def _literal(value: float) -> str:
    return f"0x{struct.pack('>d', value).hex()}"


class Module:
    """The text of one function, as it grows."""

    def __init__(self, lookups: Sequence[float] = ()) -> None:
        self.lookups = lookups  # their keys, in the order of their addresses at %lookups
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self._table: list[str] = []
        self._places: dict[tuple[str, ...], int] = {}  # of each number or vector in the table

    def let(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def tabled(self, kind: str, literals: tuple[str, ...]) -> str:
        """Load a number or a vector from the function's table.

        Code that may be loaded anywhere takes ten more bytes for the address of each of LLVM's own constants, and long
        straight-line code runs only as fast as it can be fetched. One register holds the address of the whole table.
        """
        if literals not in self._places:
            self._places[literals] = len(self._table)
            self._table += literals
        pointer = self.let(f"getelementptr inbounds double, ptr %literals, i64 {self._places[literals]}")
        return self.let(f"load {kind}, ptr {pointer}, align 8, !invariant.load !{{}}")

    def text(self, signature: str) -> str:
        """The whole module. The function's first block is `start`."""
        head = [*sorted(self.declarations), f"define {signature} nounwind {{", "start:"]
        if count := len(self._table):
            numbers = ", ".join(f"double {literal}" for literal in self._table)
            head.insert(0, f"@literals = private constant [{count} x double] [{numbers}]")
            # The way through memory keeps LLVM from working out each number's own address again.
            head += ["%table = alloca ptr", "store volatile ptr @literals, ptr %table"]
            head += [
                f"%literals = load volatile ptr, ptr %table, !dereferenceable !{{i64 {8 * count}}}, !align !{{i64 8}}"
            ]
        return "\n".join([*head, *self.lines, "}"])


class Emitter:
    """Arithmetic on `width` lanes. Products and sums may fuse, but nothing else of fast-math is allowed."""

    def __init__(self, module: Module, width: int, in_loop: bool = False) -> None:
        self.module, self.let, self.width = module, module.let, width
        self.in_loop = in_loop  # LLVM then keeps its own constants in registers
        self.double, self.integer, self.flag = (self._lanes(kind) for kind in ("double", "i64", "i1"))
        self._angles: dict[str, tuple[str, str]] = {}

    def number(self, value: float) -> str:
        """The same number in every lane."""
        if self.in_loop or value in _FOLDED:
            return self._splat("double", _literal(value))
        return self.join([self.module.tabled("double", (_literal(value),))] * self.width)

    def numbers(self, values: Sequence[float]) -> str:
        """A number for each lane."""
        return self.module.tabled(self.double, tuple(map(_literal, values)))

    def operate(self, operation: int, *arguments: str) -> str:
        a, b = arguments[0], arguments[-1]
        if operation in _ARITHMETIC:
            return self.binary(_ARITHMETIC[operation], a, b)
        if operation == ca.OP_NEG:
            return self.let(f"fneg contract {self.double} {a}")
        if operation in (ca.OP_SQ, ca.OP_TWICE):
            return self.binary("fmul" if operation == ca.OP_SQ else "fadd", a, a)
        if operation == ca.OP_INV:
            return self.binary("fdiv", self.number(1), a)
        if operation in (ca.OP_SIN, ca.OP_COS):
            sine, cosine = self._sine_and_cosine(a)
            return sine if operation == ca.OP_SIN else cosine
        if operation in _INTRINSICS:
            return self.intrinsic(_INTRINSICS[operation], *arguments)
        if operation in _LIBRARY:
            return self._library(_LIBRARY[operation], arguments)
        return a if operation == ca.OP_ASSIGN else self._logic(operation, a, b)

    def look_up(self, operation: int, key: float, arguments: Sequence[str]) -> str:
        self.module.declarations.add(lookup_calls.DEFINITIONS[operation])
        place = self.let(f"getelementptr ptr, ptr %lookups, i64 {self.module.lookups.index(key)}")
        call = f"call double @{lookup_calls.NAMES[operation]}(ptr {self.let(f'load ptr, ptr {place}')}"
        by_lane = ("".join(f", double {self.lane(x, k)}" for x in arguments) for k in range(self.width))
        return self.join([self.let(f"{call}{numbers})") for numbers in by_lane])

    def binary(self, name: str, a: str, b: str) -> str:
        return self.let(f"{name} contract {self.double} {a}, {b}")

    def select(self, test: str, a: str, b: str, yes: str, no: str) -> str:
        flag = self.let(f"fcmp {test} {self.double} {a}, {b}")
        return self.let(f"select {self.flag} {flag}, {self.double} {yes}, {self.double} {no}")

    def intrinsic(self, name: str, *arguments: str) -> str:
        return self._call(f"llvm.{name}.{'' if self.width == 1 else f'v{self.width}'}f64", self.double, arguments)

    def lane(self, vector: str, lane: int) -> str:
        return vector if self.width == 1 else self.let(f"extractelement {self.double} {vector}, i32 {lane}")

    def join(self, scalars: list[str]) -> str:
        if self.width == 1:
            return scalars[0]
        vector = "poison"
        if len(set(scalars)) == 1:
            first = self.let(f"insertelement {self.double} poison, double {scalars[0]}, i32 0")
            mask = f"<{self.width} x i32> zeroinitializer"
            return self.let(f"shufflevector {self.double} {first}, {self.double} poison, {mask}")
        for lane, scalar in enumerate(scalars):
            vector = self.let(f"insertelement {self.double} {vector}, double {scalar}, i32 {lane}")
        return vector

    def _lanes(self, kind: str) -> str:
        return kind if self.width == 1 else f"<{self.width} x {kind}>"

    def _splat(self, kind: str, literal: str | int) -> str:
        return str(literal) if self.width == 1 else "<" + ", ".join([f"{kind} {literal}"] * self.width) + ">"

    def _call(self, name: str, kind: str, arguments: Sequence[str]) -> str:
        self.module.declarations.add(f"declare {kind} @{name}({', '.join([kind] * len(arguments))}) nounwind readnone")
        return self.let(f"call {kind} @{name}({', '.join(f'{kind} {argument}' for argument in arguments)})")

    def _library(self, name: str, arguments: tuple[str, ...]) -> str:
        lanes = range(self.width)
        return self.join([self._call(name, "double", [self.lane(a, lane) for a in arguments]) for lane in lanes])

    def _logic(self, operation: int, a: str, b: str) -> str:
        zero, one = self.number(0), self.number(1)
        if operation in _COMPARISONS:
            return self.select(_COMPARISONS[operation], a, b, one, zero)
        if operation in (ca.OP_FMIN, ca.OP_FMAX):
            # Unlike C's fmin and fmax, these hand on a NaN from either side.
            chosen = self.select("olt" if operation == ca.OP_FMIN else "ogt", a, b, a, b)
            return self.select("uno", a, a, a, chosen)
        if operation == ca.OP_SIGN:
            return self.select("ogt", a, zero, one, self.select("olt", a, zero, self.number(-1), a))
        if operation == ca.OP_IF_ELSE_ZERO:
            return self.select("une", a, zero, b, zero)
        if operation == ca.OP_NOT:
            return self.select("oeq", a, zero, one, zero)
        if operation in (ca.OP_AND, ca.OP_OR):
            second = self.select("une", b, zero, one, zero)
            return self.select("une", a, zero, *((second, zero) if operation == ca.OP_AND else (one, second)))
        name = next((name for name in dir(ca) if name.startswith("OP_") and getattr(ca, name) == operation), "?")
        raise InputError(f"A function uses the operation {name[3:].lower()}, which can't be compiled. Rewrite it.")

    def sines_in_vectors(self, angles: list[str]) -> None:
        """Take the sines and cosines of these scalars several at a time, for `operate` to find."""
        wide = Emitter(self.module, _ANGLES_IN_A_VECTOR, self.in_loop)
        for first in range(0, len(angles), wide.width):
            some = angles[first : first + wide.width]
            padding = some[-1:] * (wide.width - len(some))
            sines, cosines = wide._sine_and_cosine(wide.join(some + padding))
            for lane, angle in enumerate(some):
                self._angles[angle] = (wide.lane(sines, lane), wide.lane(cosines, lane))

    def _sine_and_cosine(self, angle: str) -> tuple[str, str]:
        """Both at once and without branches, by Cody and Waite's reduction. The same code serves every lane."""
        if angle in self._angles:
            return self._angles[angle]

        def fused(a: str, b: str, c: str) -> str:
            return self.binary("fadd", self.binary("fmul", a, b), c)

        def polynomial(c: list[float]) -> str:
            low, middle, high = (fused(self.number(c[i + 1]), z, self.number(c[i])) for i in (0, 2, 4))
            return fused(fused(high, z2, middle), z2, low)

        rounded = fused(angle, self.number(0.6366197723675814), self.number(_ROUNDER))
        quarters, r = self.binary("fsub", rounded, self.number(_ROUNDER)), angle
        for part in _HALF_PI:
            r = fused(quarters, self.number(-part), r)
        z = self.binary("fmul", r, r)
        z2 = self.binary("fmul", z, z)
        sine = fused(self.binary("fmul", r, z), polynomial(_SINE), r)
        cosine = fused(z2, polynomial(_COSINE), fused(z, self.number(-0.5), self.number(1)))
        bits = self.let(f"bitcast {self.double} {rounded} to {self.integer}")
        odd = self.let(f"trunc {self.integer} {bits} to {self.flag}")
        results = []
        for ahead, (even_value, odd_value) in enumerate(((sine, cosine), (cosine, sine))):
            value = self.let(f"select {self.flag} {odd}, {self.double} {odd_value}, {self.double} {even_value}")
            sign = bits
            for name, literal in (("add", ahead), ("lshr", 1), ("shl", 63)):
                sign = self.let(f"{name} {self.integer} {sign}, {self._splat('i64', literal)}")
            raw = self.let(f"bitcast {self.double} {value} to {self.integer}")
            flipped = self.let(f"xor {self.integer} {raw}, {sign}")
            results.append(self.let(f"bitcast {self.integer} {flipped} to {self.double}"))
        self._angles[angle] = (results[0], results[1])
        return self._angles[angle]
