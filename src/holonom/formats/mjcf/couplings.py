"""What acts along and between MJCF joints: springs, limits, actuators, tendons and equalities."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from holonom.formats.importing import Importer, Keys
from holonom.formats.mjcf.document import ACTUATORS, Document
from holonom.formats.xml_files import Tag
from holonom.linalg import algebra as alg
from holonom.linalg.pose import Pose
from holonom.names import GROUND, suggest

Found = TypeVar("Found")


class Site(NamedTuple):
    """A frame on a body, with that body's pose as written and at MuJoCo's reference."""

    body: str
    written: Pose
    reference: Pose
    local: Pose


class _Scalar(NamedTuple):
    """A hinge or a slide."""

    name: str  # in the model
    reference: float  # its position in the pose as written, in rad or m
    most_effort: tuple[float, float] | None  # the range of all its actuators together


def _clamped(text: str, limits: tuple[float, float] | None) -> str:
    return text if limits is None else f"min(max({text}, {limits[0]!r}), {limits[1]!r})"


def _combination(terms: Iterable[tuple[float, str]]) -> str:
    """The expression Σ k text, in brackets."""
    return "(" + (" + ".join(text if k == 1 else f"{k!r} * {text}" for k, text in terms if k) or "0") + ")"


class Couplings:
    def __init__(self, document: Document, importer: Importer) -> None:
        self.document = document
        self.importer = importer
        self.remark = importer.remark
        self.bodies: dict[str, Site] = {}
        self.sites: dict[str, Site] = {}
        self.welds: list[tuple[Tag, Keys]] = []
        self._scalars: dict[str, _Scalar] = {}
        # Sums of (coefficient, text): each tendon's joints, and each joint's active and passive efforts.
        self._tendons: dict[str, list[tuple[float, str]]] = {}
        self._actuated: dict[str, list[tuple[float, str]]] = {}
        self._passive: dict[str, list[tuple[float, str]]] = {}

    def add_joint(self, joint: Tag, kind: str, keys: Keys) -> None:
        document = self.document
        wanted = joint.get("name") or keys["between"][1]
        unit = document.radians if kind == "hinge" else 1.0
        own: Keys = {"armature": joint.number("armature", 0.0)}
        own["stiffness"] = document.number_if_on(joint, "stiffness", "passive", "spring")
        own["damping"] = document.number_if_on(joint, "damping", "passive", "damper")
        own["friction"] = document.number_if_on(joint, "frictionloss", "constraint", "frictionloss")
        limits = document.limited(joint, "limited", "range") if document.is_on("constraint", "limit") else None
        if limits is not None and kind != "free":
            own["limits"] = (limits[0] * unit, limits[1] * unit)
        own = {key: value for key, value in own.items() if value}
        if any(joint.numbers("springdamper", 2, ())):
            self.remark("springdamper is not honoured", wanted)
        if kind in ("hinge", "slide"):
            own["rest_position"] = joint.number("springref", 0.0) * unit or None
            name = self.importer.add("joints", wanted, joint, keys | own, "name" in joint.attributes)
            most = document.limited(joint, "actuatorfrclimited", "actuatorfrcrange")
            self._scalars[joint.get("name", f"line {joint.line}")] = _Scalar(
                name, joint.number("ref", 0.0) * unit, most
            )
            return
        if kind == "ball":
            self.importer.add("joints", wanted, joint, keys, "name" in joint.attributes)
        if damping := own.pop("damping", 0.0):
            self._damp(joint, wanted, kind, damping, *keys["between"])
        for key in own:
            self.remark(f"On ball and free joints, {key} is not honoured", wanted)

    def read(self, key: Tag) -> None:
        document = self.document
        for body, weld in self.welds:
            self.importer.add("joints", weld["between"][1], body, weld, own_name=False)
        for tendon in document.merged("tendon").children:
            self._tendon(document.with_defaults(tendon, kind="tendon"))
        actuators = document.merged("actuator").children
        controls = key.numbers("ctrl", len(actuators), (0.0,) * len(actuators))
        for number, (actuator, control) in enumerate(zip(actuators, controls, strict=True), 1):
            if document.is_on("actuation"):
                self._actuator(document.with_defaults(actuator, kind="general"), number, control)
        for joint in self._scalars.values():
            terms = list(self._passive.get(joint.name, ()))
            if joint.name in self._actuated:
                terms.append((1, _clamped(_combination(self._actuated[joint.name]), joint.most_effort)))
            if terms:
                self.importer.model.update("joints", joint.name, {"effort": _combination(terms)[1:-1]})
        for number, equality in enumerate(document.merged("equality").children, 1):
            if document.is_on("constraint", "equality"):
                self._equality(document.with_defaults(equality, kind="equality"), f"{equality.tag}{number}")

    def _find(self, tag: Tag, key: str, known: dict[str, Found], default: str | None = None) -> Found:
        if (name := tag.text(key) if default is None else tag.get(key, default)) not in known:
            raise tag.error(f'has {key}="{name}", but there is no such one that it can use. {suggest(name, known)}')
        return known[name]

    def _damp(self, joint: Tag, name: str, kind: str, damping: float, parent: str, child: str) -> None:
        ends = [(sign, body) for sign, body in ((1.0, child), (-1.0, parent)) if body != GROUND]
        speed_of = {"torque": "w", "force": "v"} if kind == "free" else {"torque": "w"}
        for way, letter in speed_of.items():
            for side, on in ends:
                value = [
                    _combination((-damping * side * s, f"`{body}`.{letter}{k}") for s, body in ends) for k in "xyz"
                ]
                keys = {"type": way, "on": on, "value": value}
                self.importer.add("forces", f"{name}_damping", joint, keys, own_name=False)

    def _tendon(self, tendon: Tag) -> None:
        document = self.document
        name = tendon.get("name", f"line {tendon.line}")
        stiffness = document.number_if_on(tendon, "stiffness", "passive", "spring")
        damping = document.number_if_on(tendon, "damping", "passive", "damper")
        if (
            document.limited(tendon, "limited", "range")
            or tendon.number("frictionloss", 0.0)
            or tendon.number("armature", 0.0)
        ):
            self.remark("Limits, friction and armature of tendons are not honoured", name)
        if tendon.tag != "fixed":
            if stiffness or damping:
                self.remark("Springs and dampers of spatial tendons are not honoured", name)
            return
        joints = [(tag.number("coef"), self._find(tag, "joint", self._scalars)) for tag in tendon.all("joint")]
        self._tendons[name] = [(k, joint.name) for k, joint in joints]
        length, rate = self._lengths(self._tendons[name])
        rest = tendon.numbers("springlength", (1, 2), (-1.0,))
        if set(rest) == {-1}:
            written = self.importer.model.joints
            rest = (sum(k * (written[joint.name].rest_position or 0.0) for k, joint in joints),)
        pull = _combination([(-stiffness, f"({length} - {_clamped(length, (rest[0], rest[-1]))})"), (-damping, rate)])
        if stiffness or damping:
            for k, joint in joints:
                self._passive.setdefault(joint.name, []).append((k, pull))

    def _lengths(self, joints: list[tuple[float, str]]) -> list[str]:
        """The expressions of a tendon's length and of its rate."""
        return [_combination((k, f"`{name}`.{key}") for k, name in joints) for key in ("position", "velocity")]

    def _actuator(self, actuator: Tag, number: int, control: float) -> None:
        """Its control becomes the parameter NAME.ctrl."""
        joint = actuator.attributes.get("joint", actuator.get("jointinparent"))
        name = actuator.get("name") or joint or f"actuator{number}"
        gear = actuator.numbers("gear", range(1, 7), (1.0,))[0]
        plain = actuator.get("dyntype", "none") == "none" and actuator.get("gaintype", "fixed") == "fixed"
        moved = self._tendons.get(actuator.text("tendon")) if "tendon" in actuator.attributes else None
        if joint in self._scalars:
            moved = [(1.0, self._scalars[joint].name)]
        biased = actuator.get("biastype", "none")
        if actuator.tag not in ACTUATORS or not plain or moved is None or biased not in ("none", "affine"):
            self.remark("Actuators left out: only motors and servos on hinges, slides and fixed tendons are read", name)
            return
        bias = (*actuator.numbers("biasprm", range(1, 11), ()), 0.0, 0.0, 0.0) if biased == "affine" else alg.ZERO
        gain = actuator.numbers("gainprm", range(1, 11), (1.0,))[0]
        model = self.importer.model
        if (bias[2] > 0 and gain == -bias[1]) or actuator.get("inheritrange"):
            self.remark("dampratio and inheritrange are not honoured; give kv and ctrlrange", name)
            bias = (bias[0], bias[1], min(bias[2], 0.0))
        parameter = f"{name}.ctrl" if f"{name}.ctrl" not in model.parameters else f"{name}_{number}.ctrl"
        model.add_parameter(parameter, control)
        limits = (
            self.document.limited(actuator, "ctrllimited", "ctrlrange") if self.document.is_on("clampctrl") else None
        )
        moved = [(gear * k, joint) for k, joint in moved]
        terms = [(gain, _clamped(f"`{parameter}`", limits)), *zip(bias, ("1", *self._lengths(moved)), strict=False)]
        force = _clamped(_combination(terms), self.document.limited(actuator, "forcelimited", "forcerange"))
        for k, joint in moved:
            self._actuated.setdefault(joint, []).append((k, force))

    def _equality(self, tag: Tag, default_name: str) -> None:
        name = tag.get("name", default_name)
        if tag.tag not in ("connect", "weld", "joint") or tag.get("active") == "false":
            self.remark("Equalities left out, since they are not active or not connect, weld or joint", name)
            return
        self.remark("Equalities are held rigidly, whatever their solref and solimp", name)
        if tag.tag == "joint":
            self.importer.add("constraints", name, tag, self._joint_equality(tag))
            return
        first, second = self._anchors(tag)
        rigid = tag.tag == "weld" and tag.number("torquescale", 1.0) != 0
        apart = (first.written @ first.local).inverse() @ second.written @ second.local
        if rigid and alg.norm(apart.quaternion[1:]) > 1e-9:
            self.remark("Welds hold the orientation that the bodies have as written, which is not their own", name)
        keys = {"between": [first.body, second.body], "points": [first.local.point, second.local.point]}
        self.importer.add("joints", name, tag, {"type": "fixed" if rigid else "spherical", **keys})

    def _anchors(self, tag: Tag) -> tuple[Site, Site]:
        """The two frames that a connect or a weld makes one."""
        if tag.get("site1") is not None:
            return self._find(tag, "site1", self.sites), self._find(tag, "site2", self.sites)
        first, second = self._find(tag, "body1", self.bodies), self._find(tag, "body2", self.bodies, "world")
        relative = first.reference.inverse() @ second.reference
        if tag.tag == "connect":
            anchor = Pose(tag.numbers("anchor", 3))
            return first._replace(local=anchor), second._replace(local=relative.inverse() @ anchor)
        anchor = Pose(tag.numbers("anchor", 3, alg.ZERO))
        given = tag.numbers("relpose", 7, (0.0,) * 7)
        local = Pose(given[:3], alg.unit(given[3:])) if any(given[3:]) else relative @ anchor
        return first._replace(local=local), second._replace(local=anchor)

    def _joint_equality(self, tag: Tag) -> Keys:
        """y − y₀ is a polynomial in x − x₀."""
        follower = self._find(tag, "joint1", self._scalars)
        a = tag.numbers("polycoef", range(1, 6), ())
        a = (*a, *(0.0, 1.0, 0.0, 0.0, 0.0)[len(a) :])
        offset = follower.reference + a[0]
        terms = []
        if tag.get("joint2") is not None:
            leader = self._find(tag, "joint2", self._scalars)
            if not any(a[2:]):
                offset -= a[1] * leader.reference
                return {
                    "type": "gear",
                    "between": [leader.name, follower.name],
                    "ratio": a[1],
                    "offset": offset or None,
                }
            terms = [(a[n], f"(`{leader.name}`.position - {leader.reference!r})^{n}") for n in range(1, 5)]
        return {"equation": f"`{follower.name}`.position - {offset!r} - {_combination(terms)}"}
