"""Gives each element of an MJCF file the attributes of its class, and spells the actuators' shortcuts out."""

import math
from dataclasses import replace

from holonom.formats.xml_files import Tag
from holonom.names import suggest

ACTUATORS = ("general", "motor", "position", "velocity", "intvelocity", "damper", "cylinder")
ORIENTATIONS = ("quat", "axisangle", "euler", "xyaxes", "zaxis")
# A shorter list overrides only the start of its default.
_PARTIAL = ("size", "gear", "friction", "gainprm", "biasprm", "dynprm", "polycoef", "stiffness", "damping")
_KIND_OF_SECTION = {"tendon": "tendon", "equality": "equality", "actuator": "general"}
_WITH_DEFAULTS = {"geom", "joint", "site", "mesh", "material", "pair", "tendon", "equality", *ACTUATORS}

Attributes = dict[str, str]
Classes = dict[str, dict[str, Attributes]]  # by the class, and then by the kind of element


def apply_defaults(root: Tag) -> None:
    classes = _read_classes(root)
    for section in root.children:
        if section.tag in ("asset", "contact", *_KIND_OF_SECTION):
            for tag in section.children:
                _apply(classes, tag, "main", _KIND_OF_SECTION.get(section.tag, tag.tag))
    pending = [(root.first("worldbody"), "main")]
    while pending:
        tag, inherited = pending.pop()
        if tag.tag in ("geom", "joint", "site"):
            _apply(classes, tag, inherited, tag.tag)
        pending += [(child, tag.get("childclass", inherited)) for child in tag.children]


def _read_classes(root: Tag) -> Classes:
    classes: Classes = {"main": {}}
    pending = [(tag, "main") for tag in root.all("default")]
    for tag, parent in pending:
        name = tag.get("class", "main")
        classes[name] = own = dict(classes[parent])
        for child in tag.children:
            if child.tag == "default":
                pending.append((child.read(), name))
            elif child.tag in _WITH_DEFAULTS:
                kind = "general" if child.tag in ACTUATORS else child.tag
                own[kind] = _overlay(own.get(kind, {}), child)
                child.read(*child.attributes)  # what is not used is named on the elements that take it
    return classes


def _apply(classes: Classes, tag: Tag, inherited: str, kind: str) -> None:
    if (name := tag.get("class", inherited)) not in classes:
        raise tag.error(f'has the class "{name}", which no <default> defines. {suggest(name, classes)}')
    tag.attributes = _overlay(classes[name].get(kind, {}), tag)


def _overlay(defaults: Attributes, tag: Tag) -> Attributes:
    own = _as_general(defaults, tag) if tag.tag in ACTUATORS[1:] else dict(tag.attributes)
    for key in _PARTIAL:
        if key in own and key in defaults:
            own[key] = " ".join(own[key].split() + defaults[key].split()[len(own[key].split()) :])
    dropped = ORIENTATIONS if own.keys() & set(ORIENTATIONS) else ()
    return {key: value for key, value in defaults.items() if key not in dropped} | own


def _as_general(defaults: Attributes, tag: Tag) -> Attributes:
    """A motor or a servo is short for a general actuator's gain, bias and dynamics, and they share their defaults."""
    before, short = replace(tag, attributes=defaults, asked=set()), replace(tag, asked=set())
    gain = before.numbers("gainprm", range(1, 11), (1.0,))[:1]
    bias = (*before.numbers("biasprm", range(1, 11), ()), 0.0, 0.0, 0.0)[:3]
    general = {"gaintype": "fixed", "biastype": "affine", "dyntype": "none"}
    if tag.tag == "motor":
        gain, bias = (1.0,), (0.0, 0.0, 0.0)
    elif tag.tag == "velocity":
        gain = short.numbers("kv", 1, gain)
        bias = (0.0, 0.0, -gain[0])
    elif tag.tag == "damper":
        general["gaintype"] = "affine"
        inherited = (*before.numbers("gainprm", range(1, 11), ()), 0.0, 0.0, 0.0)[2]
        gain, bias = (0.0, 0.0, -short.number("kv", -inherited)), (0.0, 0.0, 0.0)
    elif tag.tag == "cylinder":
        general |= {"dyntype": "filter", "dynprm": short.get("timeconst", before.get("dynprm", "1"))}
        gain, bias = short.numbers("area", 1, gain), short.numbers("bias", 3, bias)
        if short.get("diameter") is not None:
            gain = (math.pi / 4 * short.number("diameter") ** 2,)
    else:
        # A positive last entry stands for the damping ratio, as it does in MuJoCo.
        gain = short.numbers("kp", 1, gain)
        bias = (bias[0], -gain[0], short.number("dampratio", -short.number("kv", -bias[2])))
        general["dyntype"] = "integrator" if tag.tag == "intvelocity" else before.get("dyntype", "none")
        if tag.tag == "position" and short.get("timeconst") is not None:
            general |= {"dyntype": "filterexact" if short.number("timeconst") else "none"}
            general["dynprm"] = short.text("timeconst")
    general |= {"gainprm": " ".join(map(repr, gain)), "biasprm": " ".join(map(repr, bias))}
    return {key: value for key, value in tag.attributes.items() if key not in short.asked} | general
