"""What every kind of part says of itself. A kind is one class in one file, and one line in `registry`.

A part is an instance of its kind: the record of its keys. Code that has an `Element` finds the class as `element.kind`.
"""

from collections.abc import Mapping
from types import FunctionType
from typing import ClassVar, NamedTuple

from pydantic import ConfigDict

from holonom.errors import InputError
from holonom.parts.element import Datum, Element
from holonom.parts.keys import Written
from holonom.parts.picture import Piece
from holonom.parts.record import Part
from holonom.parts.stages import Checking, Context, Dice, Placing
from holonom.parts.terms import Terms


class Gains(NamedTuple):
    stiffness: float
    damping: float
    turning: bool  # they resist a turn, and not a slide


class Typed(Part):
    """A record whose `type` chooses its class."""

    name: ClassVar[str]  # its `type` in a file
    synonyms: ClassVar[tuple[str, ...]] = ()
    required_methods: ClassVar[tuple[str, ...]] = ()  # those that each kind of its family must give

    type: str

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("holonom.parts.")

    @classmethod
    def check_class(cls) -> None:
        """Raise an InputError if the class lacks something that its family needs."""
        for method in cls.required_methods:
            if not cls.overrides(method):
                raise InputError(f"{cls.__name__}: has no method {method}. Add it, as docs/extending.md shows.")
        for base in cls.__mro__[1:]:
            for method, inherited in vars(base).items():
                if isinstance(inherited, classmethod) and isinstance(vars(cls).get(method), FunctionType):
                    raise InputError(f"{cls.__name__}.{method}: is called on the class. Put @classmethod above it.")

    @classmethod
    def overrides(cls, method: str) -> bool:
        return sum(method in vars(base) for base in cls.__mro__) > 1

    @classmethod
    def needs(cls, dimensions: int) -> set[str]:
        """The keys that it must have by the time the model runs, beyond those that have no default."""
        return set()

    def check_keys(self, where: str, dimensions: int) -> None:
        for key in sorted(self.model_extra or ()):
            raise InputError(f"{where}.{key}: the type {self.name} has no {key}. Remove it, or change the type.")
        for key in sorted(self.needs(dimensions) - self.model_fields_set):
            raise InputError(f"{where}: the type {self.name} needs {key}. Add it.")

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        """Raise an InputError for what each key's own rule can't see. `values` holds the constant keys as floats."""

    @classmethod
    def example(cls, dice: Dice) -> dict[str, Written] | None:
        """The keys of a random part, which enrols the kind in the property tests. None where it doesn't fit."""
        return None


class Retypable(Typed):
    """A joint or a shape. While its type is being changed it may hold the keys of another kind of its family."""

    model_config = ConfigDict(extra="allow")
    family_keys: ClassVar[dict[str, Written]]  # of all the kinds in its registry, with their defaults

    def __getattr__(self, key: str) -> Written:
        """A key of another kind reads as not stated, so that `joint.limits` may be asked of any joint."""
        if key in self.family_keys:
            return (self.model_extra or {}).get(key, self.family_keys[key])
        return super().__getattr__(key)  # type: ignore[misc]


class Kind(Typed):
    """A joint, a force, a constraint or a sensor: a part that has a law."""

    # Its first load is that of a linear spring and damper, with data["stiffness"] and data["damping"].
    is_spring: ClassVar[bool] = False
    required_methods: ClassVar[tuple[str, ...]] = ("place", "law")

    def check(self, where: str, values: Mapping[str, Datum], model: Checking) -> None:
        """By default, a key `on` must name something that moves."""
        if isinstance(on := self.stated().get("on"), str):
            model.check_on(where, on)

    def needs_contact(self) -> list[str]:
        """What of it only a contact method can honour, each as the text that follows its path in a message."""
        return []

    def place(self, element: Element, mechanism: Placing) -> None:
        """Give the element its nodes, and the data that the law needs."""
        raise NotImplementedError

    @classmethod
    def law(cls, c: Context) -> Terms:
        """State the geometry once, on symbols. Jacobians, reactions and every method follow from it."""
        raise NotImplementedError

    @classmethod
    def columns(cls, dimensions: int) -> list[str]:
        """The names of its columns, without the part's name in front."""
        return []

    def own_columns(self, dimensions: int) -> list[str]:
        """With those that only some parts of its kind have."""
        return self.columns(dimensions)

    @classmethod
    def gains(cls, element: Element) -> list[Gains]:
        """Its strongest springs and dampers, unless it `is_spring`. A fixed step takes stiff ones implicitly."""
        return []

    @classmethod
    def picture(cls, element: Element, flat: bool) -> list[Piece]:
        return []


class Force(Kind):
    """Its law has loads, and no rows."""

    arrow: ClassVar[str] = ""  # the live key that holds its force, if that is drawn as an arrow
    geometric_columns: ClassVar[tuple[str, ...]] = ()  # those that no live key changes, so that its own may use them


class Constraint(Kind):
    """Its law has rows, on any number of bodies."""

    def not_linear(self) -> str:
        """What a linear model leaves out of it, as the text that follows its path in a note."""
        return ""


class Sensor(Kind):
    """Its law has only columns."""


def force_columns(dimensions: int) -> list[str]:
    return ["fx", "fy", "fz"][:dimensions]


def torque_columns(dimensions: int) -> list[str]:
    return ["tz"] if dimensions == 2 else ["tx", "ty", "tz"]
