"""MJCF to Model. Bodies are placed with every hinge and slide at zero, so joint positions are MuJoCo's qpos."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from holonom.formats.importing import Importer, Keys, direction, mass_keys, pose_keys
from holonom.formats.mjcf.contact import Surfaces
from holonom.formats.mjcf.couplings import Couplings, Site
from holonom.formats.mjcf.document import Document, choice
from holonom.formats.mjcf.geoms import NO_MASS, Geoms
from holonom.formats.xml_files import Tag
from holonom.linalg import algebra as alg
from holonom.linalg.pose import Pose
from holonom.model.model import Model
from holonom.names import GROUND, suggest

_READ = {"compiler", "option", "default", "asset", "worldbody", "actuator", "equality", "tendon", "keyframe", "contact"}
_NO_PHYSICS = {"size", "visual", "statistic", "custom", "light", "camera", "inertial"}
_COORDINATES = {"hinge": (1, 1), "slide": (1, 1), "ball": (4, 3), "free": (7, 6)}  # entries of qpos and of qvel


def read_mjcf(root: Tag, keyframe: str | int | None) -> Model:
    return _Reader(Document(root), keyframe).read()


@dataclass
class _Carrier:
    """A body as it is placed so far: as written, and at MuJoCo's reference pose."""

    name: str
    pose: Pose
    reference: Pose


class _Waiting(NamedTuple):
    """A <body> that is still to be read."""

    body: Tag
    inherited: str  # its class of defaults
    offset: Pose  # of the <frame> elements around it
    parent: _Carrier


class _Reader(Importer):
    def __init__(self, document: Document, keyframe: str | int | None) -> None:
        super().__init__(document.root.get("model", document.root.file.stem))
        self.document = document
        self.geoms = Geoms(document, self)
        self.couplings = Couplings(document, self)
        self.surfaces = Surfaces(document, self, self.geoms)
        self.key = self._choose_key(keyframe)
        self._state = {key: iter(self.key.numbers(key, range(10**9), ())) for key in ("qpos", "qvel")}
        self._probes: list[tuple[Tag, Site]] = []

    def read(self) -> Model:
        document, option = self.document, self.document.option
        self.model.gravity = option.numbers("gravity", 3, self.model.gravity) if document.is_on("gravity") else None
        for section in document.root.children:
            if section.tag not in _READ | _NO_PHYSICS:
                self.remark("Not read", f"<{section.tag}>")
        for key in ("density", "viscosity"):
            if option.number(key, 0.0) and document.is_on("passive"):
                self.remark("Fluid forces are not honoured", f"<option {key}>")
        for key in sorted(option.attributes.keys() & {"timestep", "integrator"}):
            self.remark("Not used, since the run's own settings choose the method and the step", f"<option {key}>")
        ground = _Carrier(GROUND, Pose(), Pose())
        self.couplings.bodies["world"] = Site(GROUND, Pose(), Pose(), Pose())
        pending = self._contents(document.merged("worldbody"), "main", ground)[::-1]
        while pending:
            pending += self._body(*pending.pop())[::-1]
        if any(next(values, None) is not None for values in self._state.values()):
            raise self.key.error("has more numbers in qpos or qvel than the model has coordinates. Correct it.")
        self._scale_masses(document.compiler.number("settotalmass", -1.0))
        self.couplings.read(self.key)
        self.surfaces.finish({name: site.body for name, site in self.couplings.bodies.items()})
        for tag, site in self._probes:
            self.add("probes", tag.text("name"), tag, {"on": site.body, "point": site.local.point})
        return self.finish()

    def _choose_key(self, wanted: str | int | None) -> Tag:
        section = self.document.merged("keyframe")
        keys = {tag.get("name", str(i)): tag for i, tag in enumerate(section.all("key"))}
        if wanted is None:
            for name in keys:
                self.remark("Keyframes that were not used; choose one with keyframe", name)
            return Tag("key", {}, section.file, section.line)
        found = ({str(i): tag for i, tag in enumerate(keys.values())} | keys).get(str(wanted))
        if found is None:
            raise section.error(f'has no key "{wanted}". {suggest(str(wanted), keys)}')
        return found

    def _take(self, key: str, count: int) -> tuple[float, ...]:
        """The keyframe's next values, if it has any."""
        values = tuple(itertools.islice(self._state[key], count))
        if self.key.get(key) is not None and len(values) < count:
            raise self.key.error(f"has fewer numbers in {key} than the model has coordinates. Correct it.")
        return values

    def _flattened(self, body: Tag, inherited: str) -> Iterator[tuple[Tag, str, Pose]]:
        """A body's children with their class and their offset, once <frame> elements are opened."""
        pending = [(child, inherited, Pose()) for child in reversed(body.children)]
        while pending:
            tag, name, offset = pending.pop()
            if tag.tag == "frame":
                inner = offset @ self.document.pose(tag)
                pending += [(child, tag.get("childclass", name), inner) for child in reversed(tag.children)]
            else:
                yield tag, name, offset

    def _contents(self, body: Tag, inherited: str, carrier: _Carrier) -> list[_Waiting]:
        """Note the sites of a body, and return the bodies that it carries."""
        children = []
        for tag, name, offset in self._flattened(body, inherited):
            if tag.tag == "body":
                children.append(_Waiting(tag, tag.get("childclass", name), offset, carrier))
            elif tag.tag == "site" and tag.get("name"):
                local = offset @ self.document.pose(self.document.with_defaults(tag, name))
                site = Site(carrier.name, carrier.pose, carrier.reference, local)
                self.couplings.sites[tag.text("name")] = site
                self._probes.append((tag, site))
            elif tag.tag == "geom":
                self.surfaces.add(self.document.with_defaults(tag, name), offset, carrier.name, carrier.pose)
            elif tag.tag not in {"joint", "freejoint", "site", "geom", *_NO_PHYSICS}:
                self.remark("Not read, so the parts that they make are missing", f"<{tag.tag}> on line {tag.line}")
        return children

    def _body(self, body: Tag, inherited: str, offset: Pose, parent: _Carrier) -> list[_Waiting]:
        """Add a body with its joints, and return the bodies that it carries."""
        document = self.document
        local = offset @ document.pose(body)
        wanted = body.get("name") or f"body{len(self.model.bodies) + 1}"
        inside = [
            (document.with_defaults(t, c), at) for t, c, at in self._flattened(body, inherited) if t.tag != "body"
        ]
        shapes = [
            (tag, self.geoms.shape(tag, at @ document.pose(tag), wanted)) for tag, at in inside if tag.tag == "geom"
        ]
        keys = mass_keys(self.geoms.mass(body, wanted, shapes))
        visible = [shape for _, shape in shapes if shape]
        colliding = [shape for geom, shape in shapes if _collides(geom) and shape]
        keys["shape"] = colliding or None
        keys["visual"] = None if visible == colliding else visible
        joints = [(tag, at) for tag, at in inside if tag.tag in ("joint", "freejoint")]
        carrier = _Carrier(parent.name, parent.pose @ local, parent.reference @ local)
        # Several joints on one body act in series, through links that have no mass.
        for number, (joint, at) in enumerate(joints, 1):
            if number == len(joints):
                self._hang(carrier, joint, at, wanted, keys, body)
            else:
                link = f"{wanted}_{joint.get('name', str(number))}"
                self._hang(carrier, joint, at, link, mass_keys(NO_MASS), joint)
        if not joints:
            carrier.name = self.add("bodies", wanted, body, keys | pose_keys(carrier.pose))
            weld = {"type": "fixed", "between": [parent.name, carrier.name], "at": carrier.pose.point}
            self.couplings.welds.append((body, weld))
        self.couplings.bodies[wanted] = Site(carrier.name, carrier.pose, carrier.reference, Pose())
        lift = body.number("gravcomp", 0.0) * keys["mass"]
        if lift and self.model.gravity and document.is_on("passive"):
            force = {"on": carrier.name, "point": keys["center_of_mass"], "value": alg.scale(-lift, self.model.gravity)}
            self.add("forces", f"{carrier.name}_gravcomp", body, {"type": "force", **force})
        return self._contents(body, inherited, carrier)

    def _hang(self, carrier: _Carrier, joint: Tag, offset: Pose, name: str, keys: Keys, source: Tag) -> None:
        """Move `carrier` across one joint, and add the body that is there."""
        kind = "free" if joint.tag == "freejoint" else choice(joint, "type", *_COORDINATES)
        position, velocity = (self._take(key, n) for key, n in zip(("qpos", "qvel"), _COORDINATES[kind], strict=True))
        pivot = Pose(offset.moved(joint.numbers("pos", 3, alg.ZERO)))
        parent = carrier.name
        own: Keys = {"type": {"slide": "prismatic"}.get(kind, kind)}
        if kind in ("hinge", "slide"):
            axis = offset.turned(direction(joint, "axis", joint.numbers("axis", 3, alg.IDENTITY[2])))
            reference = joint.number("ref", 0.0) * (self.document.radians if kind == "hinge" else 1.0)
            back = Pose(alg.scale(-reference, axis)) if kind == "slide" else Pose(alg.ZERO, alg.turn(axis, -reference))
            if reference:
                carrier.pose = carrier.pose @ pivot @ back @ pivot.inverse()
            own |= {"axis": alg.tidy(carrier.pose.turned(axis)), "velocity": velocity[0] if velocity else None}
            own["position"] = position[0] if position else reference or None
        elif position:
            turn = Pose(quaternion=direction(self.key, "quaternion in qpos", position[-4:]))
            if kind == "free":
                carrier.pose = turn._replace(point=position[:3])
            else:
                carrier.pose = carrier.pose @ pivot @ turn @ pivot.inverse()
        if kind == "free" and velocity:
            keys = keys | {"velocity": velocity[:3], "angular_velocity": carrier.pose.turned(velocity[3:])}
        elif kind == "ball" and any(velocity):
            self.remark("The keyframe's velocities of ball joints are not honoured", joint.get("name", name))
        carrier.name = self.add("bodies", name, source, keys | pose_keys(carrier.pose))
        own |= {"between": [parent, carrier.name], "at": alg.tidy(carrier.pose.moved(pivot.point))}
        self.couplings.add_joint(joint, kind, own)

    def _scale_masses(self, total: float) -> None:
        whole = sum(body.mass for body in self.model.bodies.values())
        if total <= 0 or whole <= 0:
            return
        for name, body in list(self.model.bodies.items()):
            rows = body.inertia if isinstance(body.inertia[0], tuple) else alg.diagonal(body.inertia)
            scaled = NO_MASS._replace(
                mass=body.mass * total / whole, inertia=tuple(alg.scale(total / whole, r) for r in rows)
            )
            self.model.update("bodies", name, {key: mass_keys(scaled)[key] for key in ("mass", "inertia")})


def _collides(geom: Tag) -> bool:
    return geom.number("contype", 1.0) != 0 or geom.number("conaffinity", 1.0) != 0
