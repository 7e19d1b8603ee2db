"""MJCF actuators. The force is gain × input + bias, where the input is the control NAME.ctrl or the state NAME.act."""

import math
from collections.abc import Mapping

from holonom.formats.importing import Importer, Keys
from holonom.formats.mjcf.defaults import ACTUATORS
from holonom.formats.mjcf.document import Document
from holonom.formats.mjcf.skeleton import Line, Skeleton, clamped, combination, find, lengths
from holonom.formats.mjcf.tendons import Tendon
from holonom.formats.xml_files import Tag
from holonom.linalg import algebra as alg
from holonom.linalg.algebra import Vec

_HONOURED = {
    "dyntype": ("none", "integrator", "filter", "filterexact"),
    "gaintype": ("fixed", "affine"),
    "biastype": ("none", "affine"),
}
Range = tuple[float, float] | None


class Actuators:
    def __init__(
        self, document: Document, importer: Importer, skeleton: Skeleton, tendons: Mapping[str, Tendon]
    ) -> None:
        self.document, self.importer, self.skeleton, self.tendons = document, importer, skeleton, tendons

    def read(self, key: Tag) -> None:
        tags = self.document.entries("actuator")
        controls, states = (iter(key.numbers(x, range(10**9), ())) for x in ("ctrl", "act"))
        for number, tag in enumerate(tags, 1):
            has_state = tag.tag == "muscle" or tag.get("dyntype", "none") != "none"
            control, state = next(controls, 0.0), next(states, 0.0) if has_state else 0.0
            name = tag.read().get("name") or _joint_of(tag) or f"actuator{number}"
            if not self.document.is_on("actuation"):
                tag.dismiss()
            elif fault := self._fault(tag):
                self.importer.remark(f"Actuators left out, with their controls, since {fault}", name)
                tag.dismiss()
            else:
                is_taken = f"{name}.ctrl" in self.importer.model.parameters
                self._add(tag, f"{name}_{number}" if is_taken else name, control, state)
        if next(controls, None) is not None and all(tag.tag in ACTUATORS for tag in tags):
            raise key.error("has more numbers in ctrl than the model has actuators. Correct it.")

    def _fault(self, tag: Tag) -> str:
        """Why it can't be honoured, if it can't."""
        if tag.tag not in ACTUATORS:
            return f"<{tag.tag}> is not read"
        for key, known in _HONOURED.items():
            if tag.get(key, known[0]) not in known:
                return f'{key}="{tag.get(key)}" is not read'
        if _joint_of(tag) in self.skeleton.scalars or tag.get("tendon") in self.tendons:
            return ""
        if tag.get("tendon") is not None:
            return "their tendon is missing or left out"
        is_spatial = tag.get("site") is not None or tag.get("joint") in (*self.skeleton.balls, *self.skeleton.frees)
        if not is_spatial or tag.get("refsite") is not None:
            return "their transmission is missing or not read"
        gain, bias = _coefficients(tag)
        return "they feed back a site's, a ball's or a free joint's motion" if any((*gain[1:], *bias[1:])) else ""

    def _add(self, tag: Tag, name: str, control: float, state: float) -> None:
        document, skeleton = self.document, self.skeleton
        gear = (*tag.numbers("gear", range(1, 7), (1.0,)), *alg.ZERO, *alg.ZERO)[:6]
        moved: list[tuple[float, Line]] = []
        limits, constant = None, 0.0
        if (joint := skeleton.scalars.get(_joint_of(tag) or "")) is not None:
            moved, limits = [(gear[0], joint.line)], joint.limits
        elif (tendon := self.tendons.get(tag.get("tendon", ""))) is not None:
            moved, limits = [(gear[0] * k, line) for k, line in tendon.lines], tendon.limits
            constant = gear[0] * tendon.constant
        gain, bias = _coefficients(tag)
        is_servo = gain[0] == -bias[1] and gain[0] > 0
        if is_servo and bias[2] > 0:
            bias = (*bias[:2], -self._damping(name, moved, gain[0], ratio=bias[2]))
        ranges = {x: document.limited(tag, f"{x}limited", f"{x}range") for x in ("ctrl", "act", "force")}
        if (share := tag.number("inheritrange", 0.0)) and is_servo and limits is not None:
            middle, half = sum(limits) / 2, share * (limits[1] - limits[0]) / 2
            ranges["act" if tag.get("dyntype") == "integrator" else "ctrl"] = (middle - half, middle + half)

        self.importer.model.add_parameter(f"{name}.ctrl", control)
        signal = clamped(f"`{name}.ctrl`", ranges["ctrl"] if document.is_on("clampctrl") else None)
        signal = self._activation(tag, name, signal, state, ranges["act"])
        length, rate = lengths(moved)
        length = f"({length} + {constant!r})" if constant else length
        terms = list(zip(gain, (signal, f"{length} * {signal}", f"{rate} * {signal}"), strict=True))
        force = clamped(combination([*terms, *zip(bias, ("1", length, rate), strict=True)]), ranges["force"])
        for k, line in moved:
            skeleton.actuated.setdefault(line, []).append((k, force))
        if joint is None and tag.get("tendon") is None:
            self._add_wrench(tag, name, gear, force)

    def _damping(self, name: str, moved: list[tuple[float, Line]], stiffness: float, ratio: float) -> float:
        """From a damping ratio, with the inertia that the actuator feels at qpos0."""
        speeds = {joint.line: joint.speed for joint in self.skeleton.scalars.values()}
        if not all(line in speeds for _, line in moved):
            self.importer.remark("dampratio is not honoured on a spatial tendon; give kv", name)
            return 0.0
        mobility = self.skeleton.mobility
        return 2 * ratio * math.sqrt(stiffness * sum(1 / (k * k * mobility[speeds[line]]) for k, line in moved if k))

    def _activation(self, tag: Tag, name: str, control: str, start: float, limits: Range) -> str:
        """The input of the gain. Both filters are the same in continuous time, and actearly is then no change."""
        kind, time = tag.read("actearly").get("dyntype", "none"), tag.numbers("dynprm", range(1, 11), (1.0,))[0]
        if kind == "none":
            return control
        if kind != "integrator" and time <= 0:
            return clamped(control, limits)
        if limits is not None:  # MuJoCo's first step puts it there
            start = min(max(start, limits[0]), limits[1])
        state = self.importer.add("states", f"{name}.act", tag, {"rate": 0.0, "start": start or None})
        rate = control if kind == "integrator" else f"({control} - `{state}`) / {time!r}"
        if limits is not None:
            below, above = f"(1 - step(`{state}` - {limits[1]!r}))", f"(1 - step({limits[0]!r} - `{state}`))"
            rate = f"max({rate}, 0) * {below} + min({rate}, 0) * {above}"
        self.importer.model.update("states", state, {"rate": rate})
        return clamped(f"`{state}`", limits)

    def _add_wrench(self, tag: Tag, name: str, gear: Vec, force: str) -> None:
        """The gear is a force and a torque in a site's axes, or along the speeds of a ball or a free joint."""
        push: Keys = {"type": "force", "value": gear[:3]}
        twist: Keys = {"type": "torque", "value": gear[3:], "frame": "local"}
        if tag.get("site") is not None:
            site = find(tag, "site", self.skeleton.sites)
            push |= {"on": site.body, "point": site.local.point, "value": site.local.turned(gear[:3]), "frame": "local"}
            twist |= {"on": site.body, "value": site.local.turned(gear[3:])}
        elif (ball := self.skeleton.balls.get(tag.text("joint"))) is not None:
            push["value"] = alg.ZERO
            twist |= {"on": ball[1], "against": ball[0], "value": gear[:3]}
        else:
            push["on"] = twist["on"] = self.skeleton.frees[tag.text("joint")]
        for keys in (push, twist):
            if any(keys["value"]) and keys["on"] in self.importer.model.bodies:
                keys["value"] = [combination([(k, force)]) for k in alg.tidy(keys["value"])]
                self.importer.add("forces", f"{name}_{keys['type']}", tag, keys, own_name=False)


def _joint_of(tag: Tag) -> str | None:
    return tag.get("joint") or tag.get("jointinparent")


def _coefficients(tag: Tag) -> tuple[Vec, Vec]:
    """Of 1, the length and its rate: in the gain, and in the bias."""
    gain = (*tag.numbers("gainprm", range(1, 11), (1.0,)), 0.0, 0.0)[:3]
    bias = (*tag.numbers("biasprm", range(1, 11), ()), *alg.ZERO)[:3]
    return gain if tag.get("gaintype") == "affine" else (gain[0], 0.0, 0.0), (
        bias if tag.get("biastype") == "affine" else alg.ZERO
    )
