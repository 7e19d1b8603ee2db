"""The expression language of model files: parsed into a tree here, and never passed to `eval`."""

import math
import operator
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from holonom import limits
from holonom.codegen.symbols import Scalar
from holonom.errors import InputError
from holonom.names import suggest
from holonom.units import factor_of


def smooth_rise(u: Scalar) -> Scalar:
    """10 u³ − 15 u⁴ + 6 u⁵, which goes from 0 to 1 with no slope or curvature at either end."""
    return u * u * u * (10 + u * (6 * u - 15))


def _clip(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


FLOAT_FUNCTIONS: dict[str, Callable[..., Scalar]] = {
    **{name: getattr(math, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "tanh")},
    **{name: getattr(math, name) for name in ("exp", "log", "sqrt", "pow")},
    "abs": abs,
    "sign": lambda x: float((x > 0) - (x < 0)),
    "min": min,
    "max": max,
    "step": lambda x: 1.0 if x >= 0 else 0.0,
    "floor": lambda x: float(math.floor(x)),
    "mod": operator.mod,
    "clip": _clip,
    "smoothstep": lambda x, x0, x1: smooth_rise(_clip((x - x0) / (x1 - x0), 0.0, 1.0)),
}
ARRAY_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    **{name: getattr(np, name) for name in FLOAT_FUNCTIONS if name not in ("step", "smoothstep")},
    "min": lambda *x: reduce(np.minimum, x),
    "max": lambda *x: reduce(np.maximum, x),
    "step": lambda x: np.heaviside(x, 1.0),
    "smoothstep": lambda x, x0, x1: smooth_rise(np.clip((x - x0) / (x1 - x0), 0.0, 1.0)),
}
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_ARGUMENT_COUNTS = {"atan2": 2, "pow": 2, "mod": 2, "clip": 3, "smoothstep": 3}  # the others take one
_LOOKALIKES = str.maketrans({"−": "-", "–": "-", "×": "*", "·": "*", "\u00a0": " "})
_WORD = r"(?:`[^`]+`|[^\W\d]\w*)"
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_TOKEN = re.compile(
    rf"\s*(?:(?P<number>{_NUMBER})|(?P<name>{_WORD}(?:\.{_WORD})*)|(?P<unit>\[[^\[\]]{{1,60}}\])"
    r"|(?P<sign>\*\*|[-+*/^(),°]))"
)
_QUANTITY = re.compile(rf"\s*([-+]?(?>{_NUMBER}))\s*((?:[^\W\d_]|[°%]|1/)(?:[\w *·/^()°-]|(?<=\d)\.){{0,60}}?)\s*")
_ABOUT_UNITS = 'A unit is written as in "25 mm", or as in "L + 25 [mm]" within a longer expression.'
_NO_TABLES: Mapping[str, Callable[[Scalar], Scalar]] = {}

# ("number", value), ("name", text), ("negate", node), ("call", name, nodes), ("chain", node, ((sign, node), ...)),
# ("table", name, node) or ("quantity", its value in SI, its unit)
Node = tuple[Any, ...]


@dataclass(frozen=True)
class Expression:
    """A parsed formula. `names` holds the parameters and columns that it uses."""

    text: str
    tree: Node
    names: frozenset[str]
    tables: frozenset[str] = frozenset()  # those that it calls
    has_units: bool = False

    @property
    def units(self) -> list[str]:
        """Those that the whole must be in: its own, or those of the terms of a sum."""
        return _units_of(self.tree) if self.has_units else []

    def check_tables(self, known: Collection[str]) -> None:
        for name in sorted(self.tables.difference(known)):
            cause = f'there is no function or table "{name}". {suggest(name, [*known, *FLOAT_FUNCTIONS])}'
            raise _unreadable(self.text, cause)

    def evaluate(
        self,
        lookup: Callable[[str], Scalar],
        functions: Mapping[str, Callable[..., Scalar]],
        tables: Mapping[str, Callable[[Scalar], Scalar]] = _NO_TABLES,
    ) -> Scalar:
        """Work it out on numbers or on symbols, whichever `lookup`, `functions` and `tables` deal in."""
        if self.tables:
            self.check_tables(tables)

        def walk(node: Node) -> Scalar:
            kind = node[0]
            if kind in ("number", "quantity"):
                return node[1]
            if kind == "table":
                return tables[node[1]](walk(node[2]))
            if kind == "name":
                return lookup(node[1])
            if kind == "negate":
                return -walk(node[1])
            if kind == "call":
                return functions[node[1]](*map(walk, node[2]))
            value = walk(node[1])
            for sign, operand in node[2]:
                value = _OPERATORS[sign](value, walk(operand))
            return value

        return walk(self.tree)

    def number(
        self, lookup: Callable[[str], float], tables: Mapping[str, Callable[[Scalar], Scalar]] = _NO_TABLES
    ) -> float:
        """Its value as a finite float."""
        try:
            value = float(self.evaluate(lookup, FLOAT_FUNCTIONS, tables))
        except InputError:
            raise
        except ZeroDivisionError:
            raise InputError(f'"{self.text}" divides by zero. Change the expression or its parameters.') from None
        except OverflowError:
            value = math.inf
        except ValueError:
            raise InputError(f'"{self.text}" gives a function an argument outside its range. Change it.') from None
        if not math.isfinite(value):
            raise InputError(f'"{self.text}" is too large to be a number. Change the expression or its parameters.')
        return value


@lru_cache(maxsize=4096)
def parse(text: str) -> Expression:
    """Parse `text`, or raise an InputError that says where it goes wrong."""
    if len(text) > limits.EXPRESSION_LENGTH:
        raise InputError(
            f"an expression has more than {limits.EXPRESSION_LENGTH} characters. Split it up with parameters."
        )
    try:
        return _parse_formula(text)
    except InputError:
        term = as_term(text)
        if term is None:
            raise
    return replace(_parse_formula(term), text=text)


def as_term(text: str) -> str | None:
    """A whole value such as "25 mm", in the form "25 [mm]" that a longer expression takes. None for any other text."""
    found = _QUANTITY.fullmatch(text.translate(_LOOKALIKES))
    return f"{found[1]} [{found[2]}]" if found and factor_of(found[2]) is not None else None


def _units_of(node: Node) -> list[str]:
    if node[0] == "quantity":
        return [node[2]]
    if node[0] == "negate":
        return _units_of(node[1])
    if node[0] == "chain" and node[2][0][0] in "+-":
        return [unit for term in (node[1], *(term for _, term in node[2])) for unit in _units_of(term)]
    return []


def _unreadable(text: str, cause: str) -> InputError:
    shown = text if len(text) < 80 else text[:77] + "..."
    return InputError(f'can\'t read the expression "{shown}": {cause}')


def _parse_formula(text: str) -> Expression:
    parser = _Parser(text)
    tree = parser.sum()
    if parser.peek():
        raise parser.error(f'"{parser.peek()}" is not expected there. Is a * or a bracket missing? {_ABOUT_UNITS}')
    return Expression(text, tree, frozenset(parser.names), frozenset(parser.tables), parser.has_units)


def substituted(text: str, rename: Callable[[str], str | None], tables_too: bool = False) -> str:
    """The expression with each parameter and column in it replaced by what `rename` gives, unless that is None."""
    expression = parse(text)
    tables = expression.tables if tables_too else ()

    def of_token(token: re.Match[str]) -> str:
        name = (token["name"] or "").replace("`", "")
        is_call = text[token.end() :].lstrip().startswith("(")
        new = rename(name) if name in (tables if is_call else expression.names) else None
        return token[0] if new is None else token[0].removesuffix(token["name"]) + new

    return _TOKEN.sub(of_token, text)


class _Parser:
    """Recursive descent with Python's precedence. Sums and products are flat, so only brackets add depth."""

    def __init__(self, text: str) -> None:
        self.text, self.depth = text, 0
        self.names: set[str] = set()
        self.tables: set[str] = set()
        self.has_units = False
        self.tokens: list[tuple[str, str]] = []
        pieces = re.split(r"(`[^`]*`)", text.rstrip())
        source = "".join(piece if piece.startswith("`") else piece.translate(_LOOKALIKES) for piece in pieces)
        at = 0
        while at < len(source):
            found = _TOKEN.match(source, at)
            if found is None:
                self.tokens.append(("unknown", source[at:].lstrip()[:1]))
                break
            kind = str(found.lastgroup)
            self.tokens.append((kind, found[kind]))
            at = found.end()
        self.tokens.reverse()

    def error(self, cause: str) -> InputError:
        return _unreadable(self.text, cause)

    def peek(self) -> str:
        return self.tokens[-1][1] if self.tokens else ""

    def accept(self, *texts: str) -> str:
        return self.tokens.pop()[1] if self.peek() in texts else ""

    def sum(self) -> Node:
        first, rest = self.product(), []
        while sign := self.accept("+", "-"):
            rest.append((sign, self.product()))
        return ("chain", first, tuple(rest)) if rest else first

    def product(self) -> Node:
        first, rest = self.signed(), list[tuple[str, Node]]()
        while sign := self.accept("*", "/", "deg", "°", "DEG", "Deg"):
            rest += [(sign, self.signed())] if sign in "*/" else [("/", ("number", 180.0)), ("*", ("number", math.pi))]
        return ("chain", first, tuple(rest)) if rest else first

    def signed(self) -> Node:
        self.depth += 1
        if self.depth > limits.EXPRESSION_DEPTH:
            raise self.error(f"it nests more than {limits.EXPRESSION_DEPTH} deep. Split it up with parameters.")
        if sign := self.accept("-", "+"):
            node = ("negate", self.signed()) if sign == "-" else self.signed()
        else:
            node = self.atom()
            if self.accept("**", "^"):
                node = ("call", "pow", (node, self.signed()))
        self.depth -= 1
        return node

    def atom(self) -> Node:
        if not self.tokens:
            raise self.error("it ends too soon. Add the missing number or name.")
        kind, text = self.tokens.pop()
        if kind == "number":
            return (
                self.quantity(float(text)) if self.tokens and self.tokens[-1][0] == "unit" else ("number", float(text))
            )
        if text == "(":
            node = self.sum()
            self.close()
            return node
        if kind != "name":
            raise self.error(f'"{text}" is not expected there. Use numbers, names, functions and + - * / ^.')
        if self.accept("("):
            return self.call(text)
        if text in ("pi", "π"):
            return ("number", math.pi)
        self.names.add(text.replace("`", ""))
        return ("name", text.replace("`", ""))

    def quantity(self, number: float) -> Node:
        unit = self.tokens.pop()[1][1:-1].strip()
        factor = factor_of(unit) if unit else None
        if factor is None:
            raise self.error(f'the unit "{unit}" is not known, or has an offset as °C has. Write the value in SI.')
        self.has_units = True
        return ("quantity", number * factor, unit)

    def close(self) -> None:
        if not self.accept(")"):
            raise self.error('a ")" is missing.')

    def call(self, written: str) -> Node:
        name = written.lower()
        arguments = [self.sum()]
        while self.accept(","):
            arguments.append(self.sum())
        self.close()
        if name not in FLOAT_FUNCTIONS:
            if len(arguments) > 1:
                hint = suggest(name, FLOAT_FUNCTIONS)
                raise self.error(f'there is no function "{written}", and a table takes one argument. {hint}')
            self.tables.add(written.replace("`", ""))
            return ("table", written.replace("`", ""), arguments[0])
        wanted = _ARGUMENT_COUNTS.get(name, 1)
        if name in ("min", "max"):
            wanted = max(2, len(arguments))
        if len(arguments) != wanted:
            raise self.error(f"{name} takes {wanted} argument(s), not {len(arguments)}.")
        return ("call", name, tuple(arguments))
