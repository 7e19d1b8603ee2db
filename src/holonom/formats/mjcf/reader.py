"""MJCF to Model. Bodies are placed with every hinge and slide at zero, so joint positions are MuJoCo's qpos."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from holonom.formats.importing import Importer, Keys, direction, mass_keys, pose_keys
from holonom.formats.mjcf.actuators import Actuators
from holonom.formats.mjcf.contact import Surfaces
from holonom.formats.mjcf.copies import Copier
from holonom.formats.mjcf.document import Document, choice
from holonom.formats.mjcf.equalities import Equalities
from holonom.formats.mjcf.geoms import NO_MASS, Geoms
from holonom.formats.mjcf.joints import Joints
from holonom.formats.mjcf.sensors import read_sensors
from holonom.formats.mjcf.skeleton import Carrier, Site, Skeleton
from holonom.formats.mjcf.tendons import read_tendons
from holonom.formats.xml_files import Tag
from holonom.linalg import algebra as alg
from holonom.linalg.pose import Pose
from holonom.model.model import Model
from holonom.names import suggest

# What has no bearing on the motion, in the form that `Importer.finish` takes.
_LOOKS = {
    *("size", "visual", "statistic", "custom", "light", "camera", "texture", "material", "layer", "skin"),
    *(f"* {key}" for key in ("name", "user", "rgba", "material", "castshadow", "content_type")),
    *(f"{tag} group" for tag in ("geom", "joint", "freejoint", "site", "fixed", "spatial")),
    *(f"mesh {key}" for key in ("normal", "texcoord", "facetexcoord", "smoothnormal")),
    *(f"compiler {key}" for key in ("texturedir", "discardvisual", "fusestatic", "usethread")),
    *("site size", "site type", "spatial width", "fixed width", "flag energy"),
}


class _Waiting(NamedTuple):
    """A <body> that is still to be read."""

    body: Tag
    offset: Pose  # of the <frame> elements around it
    parent: Carrier


class Reader(Importer):
    geom_reader, joint_reader, surface_reader = Geoms, Joints, Surfaces
    actuator_reader, equality_reader = Actuators, Equalities

    def __init__(self, document: Document, keyframe: str | int | None) -> None:
        super().__init__(document.root.get("model", document.root.file.stem))
        self.document = document
        copier = Copier(document)
        copier.expand()
        for section in copier.left_out:
            self.remark("Not taken from attached models", section)
        self.key = self._choose_key(keyframe)
        self.skeleton = Skeleton(self.model)
        self.geoms = self.geom_reader(document, self)
        self.joints = self.joint_reader(document, self, self.skeleton, self.key)
        self.surfaces = self.surface_reader(document, self, self.geoms)
        self._mocap = {key: iter(self.key.numbers(key, range(10**9), ())) for key in ("mpos", "mquat")}
        self._welds: list[tuple[Tag, Keys]] = []
        self._probes: list[tuple[Tag, Site]] = []

    def read(self) -> Model:
        document, option, skeleton = self.document, self.document.option, self.skeleton
        gravity = option.numbers("gravity", 3, self.model.gravity)
        self.model.gravity = gravity if document.is_on("gravity") else None
        for key in ("density", "viscosity"):
            if option.number(key, 0.0) and document.has_passive_forces():
                self.remark("Fluid forces are not honoured", f"<option {key}>")
        inside = list(self._flattened(document.world))
        pending = self._contents(inside, "world", skeleton.bodies["world"], {})[::-1]
        while pending:
            pending += self._body(*pending.pop())[::-1]
        self._scale_masses(document.compiler.number("settotalmass", -1.0))
        self.joints.finish()
        for body, weld in self._welds:
            self.add("joints", weld["between"][1], body, weld, own_name=False)
        tendons = read_tendons(document, self, skeleton)
        self.actuator_reader(document, self, skeleton, tendons).read(self.key)
        self.equality_reader(document, self, skeleton, tendons).read()
        skeleton.write_efforts()
        self.surfaces.finish(skeleton)
        for tag, site in self._probes:
            self.add("probes", tag.text("name"), tag, {"on": site.body, "point": site.local.point})
        read_sensors(document, self, skeleton, self.surfaces)
        self.geoms.dismiss_spare_assets()
        return self.finish(document.unused(), _LOOKS)

    def _choose_key(self, wanted: str | int | None) -> Tag:
        tags = [tag for tag in self.document.entries("keyframe") if tag.tag == "key"]
        keys = {tag.get("name", str(i)): tag for i, tag in enumerate(tags)}
        section = self.document.root.first("keyframe")
        found = ({str(i): tag for i, tag in enumerate(keys.values())} | keys).get(str(wanted))
        if wanted is not None and found is None:
            raise section.error(f'has no key "{wanted}". {suggest(str(wanted), keys)}')
        for name, tag in keys.items():
            if wanted is None:
                self.remark("Keyframes that were not used; choose one with keyframe", name)
            if wanted is None or tag is not found:
                tag.dismiss()
        return Tag("key", {}, section.file, section.line) if wanted is None or found is None else found.read()

    def _flattened(self, body: Tag) -> Iterator[tuple[Tag, Pose]]:
        """A body's children with their offsets, once <frame> elements are opened."""
        pending = [(child, Pose()) for child in reversed(body.children)]
        while pending:
            tag, offset = pending.pop()
            if tag.tag == "frame":
                inner = offset @ self.document.pose(tag.read("name"))
                pending += [(child, inner) for child in reversed(tag.children)]
            else:
                yield tag, offset

    def _contents(
        self, inside: list[tuple[Tag, Pose]], name: str, carrier: Carrier, places: dict[Tag, int]
    ) -> list[_Waiting]:
        """Note a body's sites and geoms, and return the bodies that it carries. `places` are those of its shapes."""
        for tag, offset in inside:
            if tag.tag == "site" and tag.get("name"):
                site = Site(carrier, offset @ self.document.pose(tag.read()))
                self.skeleton.sites[tag.text("name")] = site
                self._probes.append((tag, site))
            elif tag.tag == "site":
                tag.dismiss()  # with no name, nothing can refer to it
            elif tag.tag == "geom":
                self.surfaces.add(tag.read(), offset, name, carrier, places.get(tag))
        return [_Waiting(tag.read(), offset, carrier) for tag, offset in inside if tag.tag == "body"]

    def _body(self, body: Tag, offset: Pose, parent: Carrier) -> list[_Waiting]:
        """Add a body with its joints, and return the bodies that it carries."""
        document = self.document
        wanted = body.get("name") or f"body{len(self.model.bodies) + 1}"
        inside = list(self._flattened(body))
        joints = [(tag.read(), at) for tag, at in inside if tag.tag in ("joint", "freejoint")]
        is_mocap = choice(body, "mocap", "false", "true") == "true"
        local = offset @ document.pose(body)
        carrier = parent.moved(self._mocap_pose(local) if is_mocap else local)
        carrier.reference = parent.reference @ local
        if joints or is_mocap:
            carrier.weld, carrier.parent_weld = wanted, parent.weld

        is_fixed = not joints and not parent.speeds
        shapes = [
            (x, self.geoms.shape(x, at @ document.pose(x), wanted, is_fixed)) for x, at in inside if x.tag == "geom"
        ]
        inertial = next(((tag.read(), at) for tag, at in inside if tag.tag == "inertial"), None)
        keys = mass_keys(self.geoms.mass(body, wanted, inertial, shapes))
        visible = [shape for _, shape in shapes if shape]
        colliding = {geom: shape for geom, shape in shapes if self.surfaces.collides(geom) and shape}
        keys["shape"] = list(colliding.values()) or None
        keys["visual"] = None if len(visible) == len(colliding) else visible
        # Several joints on one body act in series, through links that have no mass.
        for number, (joint, at) in enumerate(joints, 1):
            if number == len(joints):
                self.joints.hang(carrier, joint, at, wanted, keys, body)
            else:
                link = f"{wanted}_{joint.get('name', str(number))}"
                self.joints.hang(carrier, joint, at, link, mass_keys(NO_MASS), joint)
        if not joints:
            carrier.name = self.add("bodies", wanted, body, keys | pose_keys(carrier.written))
            self._welds.append(
                (body, {"type": "fixed", "between": [parent.name, carrier.name], "at": carrier.written.point})
            )
        self.skeleton.bodies[wanted] = carrier
        share = body.number("gravcomp", 0.0) * bool(keys["mass"] and document.has_passive_forces())
        if share and (counterweight := self._counterweight(carrier.name, share)):
            self.add("forces", f"{carrier.name}_gravcomp", body, counterweight)
        return self._contents(inside, wanted, carrier, {geom: place for place, geom in enumerate(colliding)})

    def _counterweight(self, body: str, share: float) -> Keys:
        return {"type": "counterweight", "on": body, "share": share}

    def _mocap_pose(self, written: Pose) -> Pose:
        """Where the keyframe holds the next mocap body."""
        point, quaternion = (tuple(itertools.islice(self._mocap[key], n)) for key, n in (("mpos", 3), ("mquat", 4)))
        if quaternion:
            quaternion = direction(self.key, "mquat", quaternion + written.quaternion[len(quaternion) :])
        return Pose(point + written.point[len(point) :], quaternion or written.quaternion)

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
