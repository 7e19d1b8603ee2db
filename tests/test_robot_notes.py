"""What the readers of robot files say they left out, what exporters write, and the snapshots of release 0.1."""

import pickle
import re
import warnings

import numpy as np
import pytest
from mechanisms import DATA

import holonom as hn
from holonom.model.fingerprint import fingerprint

pytestmark = pytest.mark.filterwarnings("ignore::holonom.HolonomWarning")

ARM = """<mujoco>{head}<worldbody><body name="arm" {body}><joint name="pin" axis="0 1 0" {joint}/>{inside}
<geom size="0.05" pos="0.3 0 0" contype="0" conaffinity="0"/></body></worldbody>{tail}</mujoco>"""
LIFT = """<robot name="lift" xmlns:xacro="x"><link name="frame"/><link name="cage"><inertial><mass value="2"/>
<inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="rail" type="prismatic"><parent link="frame"/><child link="cage"/>{}</joint></robot>"""


def arm(**slots):
    return ARM.format_map(dict.fromkeys(("head", "body", "joint", "inside", "tail"), "") | slots)


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, encoding="utf-8", **keys):
        (tmp_path / "robot.xml").write_text(text, encoding)
        return hn.load(tmp_path / "robot.xml", **keys)

    return write_and_load


def test_all_that_is_not_used_is_named_in_one_note(load):
    head = '<option wind="1 0 0"><flag island="disable"/></option><default><joint margin="1"/><jiont/></default>'
    tail = '<sensor><touch site="s"/></sensor><deformable/>'
    (note,) = load(arm(head=head, joint='dampng="1"', inside="<light/><flexcomp/>", tail=tail)).notes
    physical, _, looks = note.partition("no bearing")
    named = {"wind", "island", "margin", "dampng", "jiont", "touch", "deformable", "flexcomp"}
    assert named <= set(re.findall(r"\w+", physical)) and looks == " on the motion: <light>."
    (note,) = load(LIFT.format('<limit upper="1"/><dynamics dampng="1"/><safety_controller/>')).notes
    assert note == "Not used: <dynamics> dampng; <safety_controller>."


def test_what_is_only_drawn_is_named_with_no_warning(load):
    with warnings.catch_warnings(action="error"):
        assert "<camera>" in load(arm(inside="<camera/>")).notes[0]


def test_an_attribute_that_no_reader_knows_is_named_on_every_element(load):
    """On a file that uses most of what is read, so that no element can swallow its attributes."""
    text = (DATA / "robots/released.xml").read_text()
    tags = list(re.finditer(r"<\w+", text))
    marked = re.sub(r"<\w+", lambda found: f'{found[0]} odd{found.start()}="1"', text)
    assert set(re.findall(r"odd(\d+)", " ".join(load(marked).notes))) == {str(tag.start()) for tag in tags}


def test_what_is_read_but_not_honoured_has_a_note_of_its_own(load):
    tail = '<actuator><muscle name="biceps" joint="pin"/></actuator>'
    tail += '<tendon><fixed name="cord" range="0 1"><joint joint="pin" coef="1"/></fixed></tendon>'
    notes = " ".join(load(arm(head='<option viscosity="1"/>', tail=tail)).notes)
    assert all(word in notes for word in ("viscosity", "biceps", "range", "cord")) and "Not used" not in notes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_dashes_in_comments_and_bare_ampersands(load, encoding):
    text = arm(head="<!-- --- nuts & bolts --->\n", inside='<site name="R&D &amp; &#65; & é"/>')
    assert list(load(text, encoding).probes) == ["R&D & A & é"]


@pytest.mark.parametrize("fault", ["<!-- never closed", '<site name="a<b"/>', '<site name="&nbsp;"/>', "<site>"])
def test_any_other_fault_of_the_xml_is_an_error_with_its_line(load, fault):
    with pytest.raises(hn.InputError, match=r"line \d: this is not valid XML"):
        load(arm(head="<!-- --\n-- -->", inside=fault))


@pytest.mark.parametrize("huge", ["1.79769e308", "1.8e308"])
def test_the_largest_double_is_no_limit(load, huge):
    motor = f'<actuator><motor joint="pin" ctrlrange="-{huge} {huge}"/></actuator>'
    pin = load(arm(joint=f'range="-{huge} {huge}"', tail=motor)).joints["pin"]
    assert pin.limits is None and "min" not in pin.effort
    model = load(LIFT.format(f'<limit lower="-1" upper="{huge}" effort="{huge}" velocity="{huge}"/>'))
    assert model.joints["rail"].limits == (-1, 1e30) and not model.notes


def test_a_keyframe_may_end_early_and_hold_a_mocap_body(load):
    inside = '<body name="hand"><joint name="wrist" ref="90"/><geom size="1" contype="0" conaffinity="0"/></body>'
    tail = '<worldbody><body name="mark" mocap="true"/></worldbody><keyframe><key qpos="0.5" mpos="1 2 3"/></keyframe>'
    model = load(arm(inside=inside, tail=tail), keyframe=0)
    assert [model.joints[name].position for name in ("pin", "wrist")] == pytest.approx([0.5, np.pi / 2])
    assert model.bodies["mark"].position == (1, 2, 3)


def test_a_height_field_in_mujocos_own_format_on_a_static_body(load, tmp_path):
    (tmp_path / "hill.bin").write_bytes(np.int32([2, 3]).tobytes() + np.float32([0, 1, 2, 3, 4, 8]).tobytes())
    tail = '<worldbody><body name="land"><geom type="hfield" hfield="hill"/></body></worldbody>'
    model = load(arm(head='<asset><hfield file="hill.bin" size="1 1 2 1"/></asset>', tail=tail))
    assert model.bodies["land"].shape[0].heights == ((0, 0.25, 0.5), (0.75, 1, 2))


@pytest.mark.parametrize(
    ("slots", "words"),
    [
        (
            {"head": '<asset><model name="m" file="robot.xml"/></asset>', "inside": '<attach model="m" prefix="a"/>'},
            "itself",
        ),
        ({"head": '<option><flag gravity="disabled"/></option>'}, 'Did you mean "disable"'),
        ({"inside": '<attach body="amr" prefix="a"/>'}, 'Did you mean "arm"'),
        ({"inside": '<replicate count="1e9"><site/></replicate>'}, "whole number from 1"),
        ({"head": '<asset><mesh name="m" vertex="0 0 0 1"/></asset>', "inside": '<geom mesh="m"/>'}, "multiple of 3"),
    ],
)
def test_mistakes(load, slots, words):
    with pytest.raises(hn.InputError, match=f"line 1.*{words}"):
        load(arm(**slots))


def test_what_an_attached_model_loses_is_named(load, tmp_path):
    sensor = '<sensor><framepos objtype="body" objname="arm"/></sensor>'
    (tmp_path / "hand.xml").write_text(arm(head='<compiler boundmas="1"/>', tail=sensor))
    model = load(arm(head='<asset><model name="m" file="hand.xml"/></asset>', inside='<attach model="m" prefix="a"/>'))
    assert model.notes == ["Not taken from attached models: <framepos> of hand.xml.", "Not used: <compiler> boundmas."]


@pytest.mark.parametrize(
    ("name", "released"),
    [
        ("released", "e18cf1393283449a7f3fcaba5bdf078bfbb2e6ea1bf6894114c4cc2d231537d7"),
        ("equalities", "cf2a271d4e44d6ed94035ad751b219b72b4ab3acade0d728e4ddb92f0c496a39"),
        ("read_otherwise", "bf38cbdfa1ba9298b67a317da66ba21ba804174369b0be3f9d8244fafedfb38f"),
    ],
)
def test_the_hash_that_release_0_1_gave_a_robot_is_still_found(name, released):
    model = pickle.loads(pickle.dumps(hn.load(DATA / f"robots/{name}.xml")))
    assert fingerprint(model._released(model), as_release_0_1=True) == released != fingerprint(model)


def test_a_snapshot_of_release_0_1_goes_on_with_the_file_as_that_release_read_it(load):
    """That left out the filtered actuator and the copies, so the plain arm stands for what it read."""
    edits = {"parameters": {"pin.position": 0.3}}
    plain = hn.Simulator(load(arm(), **edits))
    plain.advance(0.2)
    snapshot = plain.snapshot()
    snapshot._about["build"] = "0.1"
    text = arm(
        inside='<replicate count="2"><body><joint/><geom size="0.1" contype="0" conaffinity="0"/></body></replicate>',
        tail='<actuator><general joint="pin" dyntype="filter"/></actuator>',
    )
    sim = hn.Simulator(load(text, **edits))
    with pytest.warns(hn.HolonomWarning, match="as that release read it"):
        sim.restore(snapshot)
    for each in (plain, sim):
        each.advance(0.2)
    assert (sim.t, sim["pin.position"]) == pytest.approx((0.4, plain["pin.position"]))
    with pytest.raises(hn.InputError, match="another model"):
        hn.simulate(load(text), 1, resume=snapshot)
