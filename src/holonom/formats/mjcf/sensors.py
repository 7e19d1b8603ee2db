"""The MJCF sensors that Holonom has a kind for."""

from holonom.formats.importing import Importer, Keys
from holonom.formats.mjcf.document import Document
from holonom.formats.mjcf.skeleton import Skeleton, find
from holonom.linalg import algebra as alg
from holonom.model.formulas import angles_of
from holonom.names import GROUND

_FARTHEST = 1000.0  # m: what a rangefinder with no cutoff reads when its ray meets nothing


def read_sensors(document: Document, importer: Importer, skeleton: Skeleton) -> None:
    has_meshes = any(x.name in ("mesh", "hull", "heightfield") for y in importer.model.bodies.values() for x in y.shape)
    for number, tag in enumerate(document.entries("sensor"), 1):
        if tag.tag not in ("accelerometer", "gyro", "rangefinder") or "site" not in tag.attributes:
            continue
        name, site = tag.read().get("name", f"{tag.tag}{number}"), find(tag, "site", skeleton.sites)
        keys: Keys = {"on": site.body, "point": site.local.point}
        if tag.tag == "rangefinder":
            most = tag.number("cutoff", 0.0) or _FARTHEST
            keys |= {"type": "range", "direction": alg.tidy(site.local.turned(alg.IDENTITY[2])), "max": most}
        else:
            keys |= {"type": "imu", "rpy": angles_of(site.local.quaternion)}
        if tag.tag == "rangefinder" and has_meshes:
            importer.remark("Rangefinders left out, since they would not see the meshes and height fields", name)
        elif tag.tag != "rangefinder" and site.body == GROUND:
            importer.remark("Accelerometers and gyros left out, since they are fixed in the world", name)
        else:
            importer.add("sensors", name, tag, keys, "name" in tag.attributes)
