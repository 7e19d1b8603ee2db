"""The MJCF sensors that Holonom has a kind for."""

from holonom.formats.importing import Importer, Keys
from holonom.formats.mjcf.contact import Surfaces
from holonom.formats.mjcf.document import Document
from holonom.formats.mjcf.skeleton import Skeleton, find
from holonom.linalg import algebra as alg
from holonom.model.formulas import angles_of
from holonom.names import GROUND

_FARTHEST = 1000.0  # m: what a rangefinder with no cutoff reads when its ray meets nothing


def read_sensors(document: Document, importer: Importer, skeleton: Skeleton, surfaces: Surfaces) -> None:
    geoms = [tag for tag in document.world.walk() if tag.tag == "geom"]
    # MuJoCo's rays meet whatever is drawn, and a mesh's own triangles.
    sees_all = bool(surfaces.owners) and all(surfaces.collides(x) and "mesh" not in x.attributes for x in geoms)
    for number, tag in enumerate(document.entries("sensor"), 1):
        if tag.tag not in ("accelerometer", "gyro", "rangefinder") or "site" not in tag.attributes:
            continue
        name, site = tag.read().get("name", f"{tag.tag}{number}"), find(tag, "site", skeleton.sites)
        keys: Keys = {"on": site.body, "point": site.local.point}
        if tag.tag == "rangefinder":
            most = tag.number("cutoff", 0.0) or _FARTHEST
            keys |= {"type": "range", "direction": alg.tidy(site.local.turned(alg.IDENTITY[2])), "max": most}
            if not sees_all:
                importer.remark("Rangefinders see only the geoms that take part in contact, and meshes as hulls", name)
        else:
            keys |= {"type": "imu", "rpy": angles_of(site.local.quaternion)}
        if tag.tag != "rangefinder" and site.body == GROUND:
            importer.remark("Accelerometers and gyros left out, since they are fixed in the world", name)
        else:
            importer.add("sensors", name, tag, keys, "name" in tag.attributes)
