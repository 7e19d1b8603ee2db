"""URDF to Model. Links become bodies, placed in the world with every joint at zero."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from holonom.formats.importing import Importer, Keys, direction, mass_keys, pose_keys, shape_keys
from holonom.formats.xml_files import NO_LIMIT, Tag, as_limits
from holonom.linalg import algebra as alg
from holonom.linalg.pose import Pose
from holonom.model.inertia import MassProperties
from holonom.model.model import Model
from holonom.names import GROUND, listing, suggest

_TYPES = {"revolute": "revolute", "continuous": "revolute", "prismatic": "prismatic", "fixed": "fixed"}
_TYPES |= {"planar": "planar", "floating": "", "spherical": "spherical"}
_LOOKS = {"material", "texture", "visual name", "collision name", "robot version"}


def read_urdf(root: Tag, floating: bool) -> Model:
    return _Reader(root).read(floating)


def _origin(tag: Tag) -> Pose:
    origin = tag.first("origin")
    if origin.get("quat_xyzw") is not None:
        x, y, z, w = direction(origin, "quat_xyzw", origin.numbers("quat_xyzw", 4))
        return Pose(origin.numbers("xyz", 3, alg.ZERO), (w, x, y, z))
    return Pose(origin.numbers("xyz", 3, alg.ZERO), alg.from_rpy(origin.numbers("rpy", 3, alg.ZERO)))


def _by_name(tags: list[Tag]) -> dict[str, Tag]:
    found: dict[str, Tag] = {}
    for tag in tags:
        if found.setdefault(tag.text("name"), tag) is not tag:
            raise tag.error(f"has the same name as the one on line {found[tag.text('name')].line}. Rename one.")
    return found


class _Reader(Importer):
    def __init__(self, root: Tag) -> None:
        super().__init__(root.get("name", root.file.stem))
        self.root = root
        self.links = _by_name(root.all("link"))
        self.joints = _by_name(root.all("joint"))
        self.colors = {tag.get("name"): tag.first("color") for tag in root.all("material")}
        self.bodies: dict[str, str] = {}
        self.fixed: set[str] = set()  # the links that can't move, whose meshes may be concave

    def read(self, floating: bool) -> Model:
        for tag in (self.root, *self.links.values(), *self.joints.values()):
            for child in tag.children:
                if child.tag.startswith("xacro:"):
                    raise child.error("is a macro. Expand the file with xacro first.")
        base, poses = self._place()
        if not floating:
            self.fixed = self._welded_to(base, list(poses))
        for name, link in self.links.items():
            self.bodies[name] = self.add("bodies", name, link, self._link(link) | pose_keys(poses[name]))
        names = {name: self._joint(joint, poses) for name, joint in self.joints.items()}
        if not floating:
            keys = {"type": "fixed", "between": [GROUND, self.bodies[base]]}
            self.add("joints", self.bodies[base], self.links[base], keys, own_name=False)
        for name, joint in self.joints.items():
            for mimic in joint.all("mimic"):
                self._mimic(mimic, name, names)
        return self.finish(self.root.unused(), _LOOKS)

    def _welded_to(self, base: str, links: list[str]) -> set[str]:
        """Each of the `links` comes after its parent."""
        welds = [joint for joint in self.joints.values() if joint.get("type") == "fixed"]
        parents = {self._end(joint, "child"): self._end(joint, "parent") for joint in welds}
        welded = {base}
        for link in links:
            if parents.get(link) in welded:
                welded.add(link)
        return welded

    def _end(self, joint: Tag, side: str) -> str:
        """The name of the joint's parent or child link."""
        if not joint.all(side):
            raise joint.error(f'has no <{side} link="..."/>. Add it.')
        if (name := joint.first(side).text("link")) not in self.links:
            raise joint.error(f'has the {side} "{name}", but there is no such link. {suggest(name, self.links)}')
        return name

    def _place(self) -> tuple[str, dict[str, Pose]]:
        """The root link, and the pose of each link in the world."""
        if not self.links:
            raise self.root.error("has no links, so there is nothing to simulate. Load the file that has them.")
        below: dict[str, list[Tag]] = {name: [] for name in self.links}
        carried: dict[str, Tag] = {}
        for joint in self.joints.values():
            below[self._end(joint, "parent")].append(joint)
            child = self._end(joint, "child")
            if carried.setdefault(child, joint) is not joint:
                raise joint.error(
                    f"gives {child} a second parent, and URDF holds only trees. Take it out, and add the joint that "
                    "closes the loop in a TOML file that includes this one."
                )
        roots = [name for name in self.links if name not in carried]
        poses = dict.fromkeys(roots, Pose())
        queue = list(roots)
        for name in queue:
            for joint in below[name]:
                child = self._end(joint, "child")
                poses[child] = poses[name] @ _origin(joint)
                queue.append(child)
        if len(poses) < len(self.links):
            raise self.root.error(
                f"has links that carry each other: {listing(self.links.keys() - poses)}. Cut the loop."
            )
        if len(roots) > 1:
            raise self.root.error(f"has several root links: {listing(roots)}. Join them with joints.")
        return roots[0], poses

    def _link(self, link: Tag) -> Keys:
        inertial = link.first("inertial")
        mass = 0.0
        rows = alg.diagonal(alg.ZERO)
        if inertial.children:
            mass = inertial.first("mass").number("value")
            tensor = inertial.first("inertia")
            if not inertial.all("inertia"):
                self.remark("Taken as point masses, since they have no <inertia>", link.text("name"))
            else:
                xx, xy, xz, yy, yz, zz = (tensor.number(f"i{key}") for key in ("xx", "xy", "xz", "yy", "yz", "zz"))
                rows = ((xx, xy, xz), (xy, yy, yz), (xz, yz, zz))
        pose = _origin(inertial)
        keys = mass_keys(MassProperties(mass, pose.point, alg.rotate_tensor(alg.rotation_of(pose.quaternion), rows)))
        for key, kind in (("shape", "collision"), ("visual", "visual")):
            keys[key] = [shape for tag in link.all(kind) if (shape := self._shape(tag, link.text("name")))] or None
        return keys

    def _shape(self, tag: Tag, link: str) -> Keys:
        geometry = next(iter(tag.first("geometry").children), tag.first("geometry")).read()
        keys: Keys = {}
        if geometry.tag == "mesh":
            file = find_mesh(geometry.text("filename"), tag.file)
            if not os.path.isfile(file):
                need = "are not drawn" if tag.tag == "visual" else "contact would need"
                self.remark(f"Meshes that were not found, and {need}", geometry.text("filename"))
                if tag.tag == "visual":
                    tag.dismiss()
                    return {}
            scale = geometry.numbers("scale", (1, 3), (1.0,))
            keys = {"file": file, "convex": True if tag.tag == "collision" and link not in self.fixed else None}
            if set(scale) != {1}:
                keys["scale"] = scale if len(scale) == 3 else scale[0]
        elif geometry.tag == "box":
            size = geometry.numbers("size", 3)
            if min(size) > 0:
                keys = {"size": size}
        elif geometry.tag in ("sphere", "cylinder", "capsule"):
            names = ["radius"] if geometry.tag == "sphere" else ["radius", "length"]
            sizes = {name: geometry.number(name) for name in names}
            if min(sizes.values()) > 0:
                keys = sizes
        if not keys:
            self.remark("Shapes left out, since they have no size or an unknown type", link)
            tag.dismiss()
            return {}
        material = tag.first("material")
        material.read("name")
        color = material.first("color") if material.children else self.colors.get(material.get("name"), material)
        return shape_keys(_origin(tag), type=geometry.tag, color=color.numbers("rgba", (3, 4), ()) or None, **keys)

    def _joint(self, joint: Tag, poses: dict[str, Pose]) -> str | None:
        """The name of the joint, if it has one position."""
        name, kind = joint.text("name"), joint.text("type")
        if kind not in _TYPES:
            raise joint.error(f'has the unknown type "{kind}". {suggest(kind, _TYPES)}')
        if kind == "floating":
            joint.first("axis").dismiss()
            self.remark("Floating joints have no columns; use those of their child links", name)
            return None
        parent, child = self._end(joint, "parent"), self._end(joint, "child")
        keys: Keys = {"type": _TYPES[kind], "between": [self.bodies[parent], self.bodies[child]]}
        keys["at"] = alg.tidy(poses[child].point)
        scalar = _TYPES[kind] in ("revolute", "prismatic")
        if scalar or kind == "planar":
            axis = direction(joint, "axis", joint.first("axis").numbers("xyz", 3, alg.IDENTITY[0]))
            keys["axis"] = alg.tidy(poses[child].turned(axis))
        dynamics, limit = joint.first("dynamics"), joint.first("limit")
        losses = {key: dynamics.number(key, 0.0) or None for key in ("damping", "friction")}
        if kind == "fixed":  # exporters write these on every joint
            joint.first("axis").dismiss()
            limit.dismiss()
        if not scalar:
            if kind != "fixed" and any(losses.values()):
                self.remark("Damping and friction are not honoured on joints with several freedoms", name)
            self.add("joints", name, joint, keys)
            return None
        low, high = limit.limit("lower"), limit.limit("upper")
        if kind != "continuous" and low < high:
            keys["limits"] = as_limits(low, high)
        elif kind != "continuous":
            self.remark("Left without limits, since theirs are missing or leave no room", name)
        bounds = [abs(limit.limit(key)) for key in ("effort", "velocity")]
        if any(0 < bound < NO_LIMIT for bound in bounds):
            self.remark("Limits on effort and velocity are a controller's to keep, and are not enforced", name)
        return self.add("joints", name, joint, keys | losses)

    def _mimic(self, mimic: Tag, follower: str, names: dict[str, str | None]) -> None:
        leader = mimic.text("joint")
        if names[follower] is None or names.get(leader) is None:
            self.remark("<mimic> is not honoured where either joint is missing or has no one position", follower)
            mimic.dismiss()
            return
        keys = {"type": "gear", "between": [names[leader], names[follower]], "ratio": mimic.number("multiplier", 1.0)}
        self.add("constraints", f"{follower}_mimic", mimic, keys | {"offset": mimic.number("offset", 0.0) or None})


def find_mesh(written: str, urdf: Path) -> str:
    """Where a mesh is, without ROS: its package is looked for around the URDF file and along ROS's search paths."""
    scheme, _, path = written.replace("\\", "/").rpartition("://")
    path = re.sub(r"^/(?=[A-Za-z]:/)", "", path)  # file:///C:/arm.stl has a slash before its drive
    folder = Path(os.path.abspath(urdf)).parent
    if scheme in ("package", "model"):
        variables = (os.environ.get(name, "") for name in ("ROS_PACKAGE_PATH", "AMENT_PREFIX_PATH"))
        searched = [
            Path(entry) / sub for v in variables for entry in v.split(os.pathsep) if entry for sub in ("", "share")
        ]
        above = [folder, *folder.parents]
        # A package's folder is often renamed when it is downloaded, so its name is tried last without it.
        candidates = [base / path for base in above + searched] + [base / path.partition("/")[2] for base in above]
    else:
        candidates = [base / name for name in (path, unquote(path)) for base in (folder, folder.parent)]
    return os.path.normpath(next(filter(os.path.isfile, candidates), candidates[0]))
