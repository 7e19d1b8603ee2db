"""URDF and MJCF files as people have them, and the faults that other readers have with them."""

import itertools

import numpy as np
import pytest
import trimesh
from mechanisms import DATA, FORMS, G, assert_same_columns

import holonom as hn

INERTIA = '<inertia ixx="0.1" iyy="0.2" izz="0.25" ixy="0" ixz="0" iyz="0"/>'


def link(name, inner="", inertia=INERTIA):
    return f'<link name="{name}"><inertial><origin xyz="0.3 0.4 0"/><mass value="2"/>{inertia}</inertial>{inner}</link>'


def joint(name, parent, child, kind="continuous", inner='<axis xyz="1 0 0"/>'):
    return f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>{inner}</joint>'


@pytest.fixture
def urdf(tmp_path):
    def write(*parts, path="r.urdf", before=""):
        file = tmp_path / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f'{before}<?xml version="1.0"?>\n<robot name="r"><link name="base"/>\n{"".join(parts)}</robot>')
        return file

    return write


ARM = (link("arm"), joint("shoulder", "base", "arm"))
SWING = -2 * G * 0.4 / (0.1 + 2 * 0.4**2)


def first_acceleration(file, name="shoulder"):
    return hn.Simulator(hn.load(file))[f"{name}.acceleration"]


def mesh(kind, name):
    return f'<{kind}><geometry><mesh filename="{name}"/></geometry></{kind}>'


@pytest.mark.parametrize("package", ["bot", "bot-main"])
@pytest.mark.parametrize(
    "written", ["package://bot/meshes/a b.stl", "file://{}", "../meshes/a b.stl", "meshes/a%20b.stl"]
)
def test_mesh_paths(urdf, tmp_path, monkeypatch, written, package):
    file = tmp_path / package / "meshes/a b.stl"
    file.parent.mkdir(parents=True)
    trimesh.creation.box().export(file)
    robot = urdf(link("arm", mesh("collision", written.format(file))), ARM[1], path=f"{package}/urdf/r.urdf")
    monkeypatch.chdir(file.parent)
    assert hn.load(f"../urdf/{robot.name}").bodies["arm"].shape[0].file == str(file)


def test_a_missing_visual_mesh_only_warns(urdf):
    with pytest.warns(hn.HolonomWarning, match=r"not found.*gone\.stl"):
        found = first_acceleration(urdf(link("arm", mesh("visual", "package://bot/gone.stl")), ARM[1]))
    assert found == pytest.approx(SWING)


def test_a_missing_mesh_that_gives_mass_is_an_error(tmp_path):
    geom = '<worldbody><body name="b"><freejoint/><geom type="mesh" mesh="gone"/></body></worldbody>'
    (tmp_path / "m.xml").write_text(f'<mujoco><asset><mesh file="gone.stl"/></asset>{geom}</mujoco>')
    with pytest.raises(hn.InputError, match=r"gone\.stl.*does not exist"):
        hn.load(tmp_path / "m.xml")


@pytest.mark.parametrize("form", ["joint", "looped"])
def test_empty_frames_change_nothing(urdf, form):
    names = ["arm", *(f"f{i}" for i in range(20))]
    origin = '<origin xyz="0.1 0 0.1" rpy="0.1 0.2 0.3"/><axis xyz="0 0 0"/>'
    frames = [f'<link name="{b}"/>' + joint(f"to_{b}", a, b, "fixed", origin) for a, b in itertools.pairwise(names)]
    columns = ["shoulder.position", "shoulder.fz", "energy.total"]
    plain, framed = (
        hn.simulate(hn.load(urdf(*ARM, *more)), 1, columns=columns, **FORMS[form]) for more in ((), frames)
    )
    assert_same_columns(plain, framed, 1e-7)


def test_a_massless_link_between_crossed_hinges(urdf):
    parts = ('<link name="cross"/>', joint("pan", "base", "cross", inner='<axis xyz="0 1 0"/>'), link("arm"))
    model = hn.load(urdf(*parts, joint("shoulder", "cross", "arm")))
    assert_same_columns(*(hn.simulate(model, 1, tol=1e-11, **FORMS[form]) for form in ("joint", "looped")), 1e-7)


def test_a_massless_moving_leaf_is_named(urdf):
    with pytest.raises(hn.InputError, match=r"bodies\.finger"):
        first_acceleration(urdf(*ARM, '<link name="finger"/>', joint("knuckle", "arm", "finger")))


@pytest.mark.parametrize("axis", ['<axis xyz="2 0 0"/>', ""])
def test_an_axis_is_made_unit_and_is_x_by_default(urdf, axis):
    assert first_acceleration(urdf(ARM[0], joint("shoulder", "base", "arm", inner=axis))) == pytest.approx(SWING)


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ((ARM[0], joint("j", "base", "arm", inner='<axis xyz="0 0 0"/>')), 'line 3.*name="j".*zero axis'),
        ((link("arm", inertia=INERTIA.replace("0.1", "1,5")), ARM[1]), 'line 3.*ixx="1,5".*point for the decimals'),
        ((link("arm").replace('"2"', '"${m}"'), ARM[1]), "line 3.*xacro"),
        ((*ARM, '<xacro:leg side="left"/>'), "xacro"),
        ((*ARM, joint("again", "base", "arm")), "second parent"),
        ((ARM[0], joint("j", "base", "amr")), 'Did you mean "arm"'),
        ((ARM[0], joint("j", "arm", "arm")), "carry each other"),
        ((ARM[0],), "several root links"),
        ((*ARM, "<link"), "line 3.*not valid XML"),
    ],
)
def test_mistakes(urdf, parts, words):
    with pytest.raises(hn.InputError, match=words):
        hn.load(urdf(*parts))


def test_a_blank_line_before_the_declaration(urdf):
    assert first_acceleration(urdf(*ARM, before="\n  ")) == pytest.approx(SWING)


def test_an_impossible_inertia_is_used_as_written(urdf):
    inertia = '<inertia ixx="1" iyy="1" izz="5" ixy="0" ixz="0" iyz="0"/>'
    with pytest.warns(hn.HolonomWarning, match=r"bodies\.arm\.inertia"):
        assert hn.load(urdf(link("arm", inertia=inertia), ARM[1])).bodies["arm"].inertia == (1, 1, 5)


@pytest.mark.filterwarnings("ignore:.*negative principal moment")
def test_an_inertia_that_makes_the_mass_matrix_indefinite_is_refused(urdf):
    with pytest.raises(hn.InputError, match=r"bodies\.arm\.inertia.*indefinite"):
        first_acceleration(urdf(link("arm", inertia=INERTIA.replace("0.1", "-3")), ARM[1]))


@pytest.mark.parametrize("form", FORMS)
def test_mimic_and_damping(urdf, form):
    mimic = '<mimic joint="shoulder" multiplier="-2"/><dynamics damping="0.3"/>'
    model = hn.load(urdf(*ARM, link("twin"), joint("follower", "base", "twin", inner=mimic)), {"shoulder.velocity": 1})
    sim = hn.Simulator(model, **FORMS[form])
    assert sim["follower.velocity"] == pytest.approx(-2)
    assert sim["shoulder.acceleration"] == pytest.approx((-SWING - 4 * 0.3 / 0.42) / 5)


def test_limits_and_friction_are_read(urdf):
    inner = '<limit lower="-1" upper="2" effort="5" velocity="1"/><dynamics friction="0.4"/>'
    with pytest.warns(hn.HolonomWarning, match="effort and velocity.*shoulder"):
        found = hn.load(urdf(ARM[0], joint("shoulder", "base", "arm", "revolute", inner))).joints["shoulder"]
    assert (found.limits, found.friction) == ((-1, 2), 0.4)


def test_a_toml_file_closes_the_loop_of_the_robot_it_includes(urdf, tmp_path):
    urdf(*ARM, link("fore"), joint("elbow", "arm", "fore", inner='<origin xyz="0 1 0"/>'), path="robots/r.urdf")
    strut = 'type = "distance"\nbetween = ["ground", "fore"]\npoints = [[0, 1, 1], [0, 0.7, 0]]'
    (tmp_path / "m.toml").write_text(f'include = "robots/r.urdf"\n[joints.strut]\n{strut}\n[joints.elbow]\ndamping = 1')
    model = hn.load(tmp_path / "m.toml")
    assert (hn.check(model).degrees_of_freedom, model.joints["elbow"].damping) == (1, 1)
    assert_same_columns(*(hn.simulate(model, 1, tol=1e-11, **FORMS[form]) for form in ("joint", "looped")), 1e-7)


@pytest.mark.filterwarnings("ignore::holonom.HolonomWarning")
def test_convert_keeps_the_whole_model(cli, tmp_path):
    status, _, said = cli("convert", DATA / "robots/equalities.xml", tmp_path / "m.toml")
    assert (status, "held rigidly" in said) == (0, True)
    assert list(hn.load(tmp_path / "m.toml").parts()) == list(hn.load(DATA / "robots/equalities.xml").parts())


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("m.xml", '<!DOCTYPE m [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><mujoco model="&b;"/>', 'entity "a"'),
        ("m.xml", '<mujoco><include file="m.xml"/></mujoco>', "second time"),
        ("m.toml", 'include = "m.toml"', "includes itself"),
        ("m.xml", "<sdf/>", "neither URDF"),
    ],
)
def test_files_that_could_swell_or_loop(tmp_path, name, text, words):
    (tmp_path / name).write_text(text, "utf-8")
    with pytest.raises(hn.InputError, match=words):
        hn.load(tmp_path / name)


def test_a_floating_robot_keeps_its_momentum(urdf):
    model = hn.load(
        urdf(link("trunk"), joint("mount", "base", "trunk", "fixed"), ARM[0], joint("j", "trunk", "arm")), floating=True
    )
    model.gravity = None
    model.set("j.effort", "sin(3 * t)")
    result = hn.simulate(model, 2)
    assert np.ptp(result["trunk.roll"]) > 0.1
    np.testing.assert_allclose([result[f"momentum.{k}"] for k in ("x", "y", "z", "lx", "ly", "lz")], 0, atol=1e-7)
