"""The kinds of joint, force, constraint and shape, by the `type` that names each in a file."""

from collections.abc import Iterator, Mapping
from typing import Generic, TypeVar

from holonom.errors import InputError
from holonom.names import suggest
from holonom.parts.constraints.equation import Equation
from holonom.parts.constraints.gear import Gear
from holonom.parts.constraints.rolling import Rolling
from holonom.parts.forces.bushing import Bushing
from holonom.parts.forces.counterweight import Counterweight
from holonom.parts.forces.drag import Drag
from holonom.parts.forces.force import PointForce
from holonom.parts.forces.spring import Spring
from holonom.parts.forces.torque import Torque
from holonom.parts.joints.curve import Curve
from holonom.parts.joints.cylindrical import Cylindrical
from holonom.parts.joints.distance import Distance
from holonom.parts.joints.fixed import Fixed
from holonom.parts.joints.kind import Joint
from holonom.parts.joints.planar import Planar
from holonom.parts.joints.prismatic import Prismatic
from holonom.parts.joints.revolute import Revolute
from holonom.parts.joints.rope import Rope
from holonom.parts.joints.screw import Screw
from holonom.parts.joints.socket import Socket
from holonom.parts.joints.spherical import Spherical
from holonom.parts.joints.universal import Universal
from holonom.parts.keys import Written, fold
from holonom.parts.kind import Constraint, Force, Retypable, Sensor, Typed
from holonom.parts.record import make_record
from holonom.parts.sensors.imu import Imu
from holonom.parts.sensors.range import Range
from holonom.parts.shapes.box import Box
from holonom.parts.shapes.capsule import Capsule
from holonom.parts.shapes.cylinder import Cylinder
from holonom.parts.shapes.ellipsoid import Ellipsoid
from holonom.parts.shapes.heightfield import Heightfield
from holonom.parts.shapes.hull import Hull
from holonom.parts.shapes.kind import Shape
from holonom.parts.shapes.mesh import Mesh
from holonom.parts.shapes.polygon import Polygon
from holonom.parts.shapes.rod import Rod
from holonom.parts.shapes.sphere import Sphere

Family = TypeVar("Family", bound=Typed)
AnyKind = TypeVar("AnyKind", bound=type[Typed])


class Registry(Generic[Family]):
    """The kinds of one family, in the order in which the reference lists them."""

    def __init__(self, family: type[Family], *kinds: type[Family], default: type[Family] | None = None) -> None:
        self.family = family
        self.default = default  # for a table that has no `type`
        self._kinds: dict[str, type[Family]] = {}
        self._words: dict[str, type[Family]] = {}  # with the synonyms
        for kind in kinds:
            self.add(kind)

    def add(self, kind: type[Family]) -> None:
        words = [getattr(kind, "name", ""), *vars(kind).get("synonyms", ())]  # a base class keeps its own
        if not all(isinstance(word, str) and word and word == fold(word) for word in words):
            raise InputError(f'{kind.__name__}: needs a name in lower case for its type, as in name = "slot".')
        for word in words:
            other = self._words.get(word, kind)
            # A class may be defined again, as it is when a notebook's cell is run twice.
            if (other.__module__, other.__qualname__) != (kind.__module__, kind.__qualname__):
                raise InputError(f'{kind.__name__}: the type "{word}" is taken by {other.__name__}. Rename it.')
        if not kind.is_built_in():
            kind.check_class()
        self._kinds[kind.name] = kind
        self._words |= dict.fromkeys(words, kind)
        if issubclass(kind, Retypable):
            for key, field in kind.model_fields.items():
                kind.family_keys.setdefault(key, None if field.is_required() else field.default)

    def __iter__(self) -> Iterator[type[Family]]:
        return iter(self._kinds.values())

    def __getitem__(self, name: str) -> type[Family]:
        return self._words[name]

    def make(self, where: str, keys: Mapping[str, Written], known: type[Family] | None = None) -> Family:
        """The part that `keys` describe. `known` is its kind so far, which may have come from another process."""
        written = keys.get("type")
        if written is None and self.default is None:
            raise InputError(f"{where}: type is missing. Choose from: {', '.join(self._kinds)}.")
        word = str(fold(written))
        kind = self.default if written is None else known if known and known.name == word else self._words.get(word)
        if kind is None:
            raise InputError(f'{where}.type: there is no type "{written}". {suggest(word, self._kinds)}')
        if issubclass(kind, Retypable):
            for key, value in keys.items():
                if value is not None and key not in kind.family_keys and key not in kind.model_fields:
                    choices = dict.fromkeys([*kind.model_fields, *sorted(kind.family_keys)])
                    raise InputError(f'{where}: there is no key "{key}". {suggest(key, choices)}')
        return make_record(kind, where, {**keys, "type": kind.name})


JOINTS = Registry(
    Joint,
    Revolute,
    Prismatic,
    Screw,
    Curve,
    Cylindrical,
    Universal,
    Spherical,
    Socket,
    Planar,
    Fixed,
    Distance,
    Rope,
)
FORCES = Registry(
    Force,
    Spring,
    PointForce,
    Torque,
    Drag,
    Bushing,
    Counterweight,
)
CONSTRAINTS = Registry(
    Constraint,
    Equation,
    Rolling,
    Gear,
    default=Equation,
)
SENSORS = Registry(
    Sensor,
    Imu,
    Range,
)
SHAPES = Registry(
    Shape,
    Box,
    Sphere,
    Cylinder,
    Capsule,
    Ellipsoid,
    Rod,
    Polygon,
    Mesh,
    Hull,
    Heightfield,
)


def register(kind: AnyKind) -> AnyKind:
    """A decorator that makes a class of one's own a `type` in files and in the `add_` methods."""
    registries: tuple[Registry, ...] = (JOINTS, FORCES, CONSTRAINTS, SHAPES)
    for registry in registries:
        if isinstance(kind, type) and issubclass(kind, registry.family):
            registry.add(kind)
            return kind
    raise InputError(f"register: {kind!r} is no kind of part. Derive it from Joint, Force, Constraint or Shape.")


def scalar_joint_names() -> str:
    """The joints that have one position, for messages: "revolute, prismatic or screw"."""
    *most, last = [kind.name for kind in JOINTS if kind.has_position]
    return f"{', '.join(most)} or {last}"
