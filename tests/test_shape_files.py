"""Meshes and heights as people export them: units, repairs, refusals, and convex pieces."""

import re
import subprocess
import sys

import numpy as np
import pytest
import trimesh
from PIL import Image

import holonom as hn
from holonom.model.inertia import mass_properties
from holonom.parts.shapes import convex_pieces
from holonom.parts.shapes.kind import Geometry, Primitive
from holonom.parts.shapes.mesh_files import mesh_file
from holonom.parts.shapes.triangles import heights_of, is_convex, triangles_of


def saved(folder, vertices, faces, name="part.obj"):
    lines = [f"v {x!r} {y!r} {z!r}" for x, y, z in np.asarray(vertices, float).tolist()]
    lines += [f"f {a} {b} {c}" for a, b, c in (np.asarray(faces, int).reshape(-1, 3) + 1).tolist()]
    (folder / name).write_text("\n".join(lines) + "\n", "utf-8")
    return str(folder / name)


def part(file, **keys):
    model = hn.Model(gravity=[0, 0, -9.81])
    model.add_body("part", density=1, shape={"type": "mesh", "file": file, **keys})
    return model


def joined(*meshes):
    whole = trimesh.util.concatenate(meshes)
    return whole.vertices, whole.faces


def cube(edge, at=(0, 0, 0), inward=False):
    mesh = trimesh.creation.box([edge] * 3).apply_translation(at)
    return trimesh.Trimesh(mesh.vertices, mesh.faces[:, ::-1] if inward else mesh.faces, process=False)


def ell():
    outline = np.array([[0, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2]]) / 10
    return trimesh.creation.extrude_triangulation(outline, np.array([[0, 1, 2], [0, 2, 3], [0, 3, 4], [0, 4, 5]]), 0.1)


FLAWS = {
    "sound": (lambda f: f, None),
    "a hole": (lambda f: f[1:], "1 hole was closed"),
    "holes": (lambda f: np.delete(f, [0, 17, 40], axis=0), "holes were closed"),
    "doubled": (lambda f: np.vstack([f, f[:5], f[7:9, ::-1]]), "7 doubled faces"),
    "all doubled": (lambda f: np.vstack([f, f]), "48 doubled faces"),
    "two-sided": (lambda f: np.vstack([f, f[:, ::-1]]), "48 doubled faces"),
    "flipped": (lambda f: np.vstack([f[:9, ::-1], f[9:]]), "9 flipped faces"),
    "inside out": (lambda f: f[:, ::-1], "48 flipped faces"),
    "everything": (lambda f: np.vstack([f[1:30, ::-1], f[25:], [[0, 0, 1]]]), "doubled.*flipped.*hole"),
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flawed_mesh_has_its_true_mass_and_the_repair_is_told(flaw, tmp_path):
    spoil, told = FLAWS[flaw]
    box = trimesh.creation.box([1, 2, 3]).subdivide().apply_translation([500, 0, 1])
    model = part(saved(tmp_path, box.vertices, spoil(box.faces)))
    found = mass_properties(model.bodies["part"], 3, lambda value: value)
    assert (found.mass, *found.center) == pytest.approx((6, 500, 0, 1))
    np.testing.assert_allclose(found.inertia, np.diag([6.5, 5, 2.5]), atol=1e-9)
    said = [remark for remark in hn.check(model).warnings if "part.obj" in remark]
    assert len(said) == (told is not None)
    assert told is None or re.search(f"bodies.part.shape.*{told}", said[0])


@pytest.mark.parametrize(
    ("shells", "volume"),
    [
        ([cube(2), cube(1, inward=True)], 7),
        ([cube(2, inward=True), cube(1)], 7),
        ([cube(2), cube(1, (5, 0, 0), inward=True)], 9),
        ([cube(1), cube(1, (5, 0, 0), inward=True)], 2),
        ([cube(1), cube(1, (1, 0, 0))], 2),
        ([cube(1), cube(1, (1, 1, 0))], 2),
    ],
    ids=["cavity", "cavity inside out", "one flipped", "one of two alike flipped", "face to face", "edge to edge"],
)
def test_shells_add_and_cavities_subtract(shells, volume, tmp_path):
    report = hn.check(part(saved(tmp_path, *joined(*shells))))
    assert report.masses["part"] == pytest.approx(volume)
    assert not any("overlap" in remark for remark in report.warnings)


def test_solids_that_overlap_are_told(tmp_path):
    (said,) = hn.check(part(saved(tmp_path, *joined(cube(1), cube(1, (0.5, 0.2, 0.1)))))).warnings
    assert "weighed twice" in said


def test_a_crack_at_a_t_junction_takes_no_mass(tmp_path):
    box = cube(1)
    a, b, c = box.faces[0]
    vertices = [*box.vertices, (box.vertices[a] + box.vertices[b]) / 2]
    file = saved(tmp_path, vertices, [*box.faces[1:], (a, 8, c), (8, b, c)])
    assert hn.check(part(file)).masses["part"] == pytest.approx(1)


def test_a_mesh_that_passes_through_itself_is_not_weighed(tmp_path):
    corners = [(0, 0, 0), (1, 2, 0), (0, 2, 0), (0, 0, 3), (1, 0, 3), (1, 2, 3), (0, 2, 3), (9, 9, 9)]
    sides = [(0, 3, 2, 1), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)]
    faces = [face for a, b, c, d in sides for face in ((a, b, c), (c, d, a))]
    with pytest.raises(hn.InputError, match=r"bodies.part.shape.*part.obj.*passes through itself"):
        hn.check(part(saved(tmp_path, corners, faces)))


SQUARE = [[0, 0, 0], [1, 0, 1], [1, 1, 1], [0, 1, 0]]
BAD_MESHES = {
    "empty": (np.zeros((0, 3)), [], "no triangles"),
    "points": (SQUARE, [[0, 0, 1]], "no area"),
    "flat": (SQUARE, [[0, 1, 2], [0, 2, 3]], "is flat"),
    "nan": ([[np.nan, 0, 0], *cube(1).vertices[1:]], cube(1).faces, "NaN"),
    "open": (cube(1).vertices, cube(1).faces[cube(1).face_normals[:, 2] < 0.5], "17% of.*mass can't be known"),
}


@pytest.mark.parametrize("flaw", BAD_MESHES)
def test_a_bad_mesh_is_refused_by_name(flaw, tmp_path):
    vertices, faces, cause = BAD_MESHES[flaw]
    model = part(saved(tmp_path, vertices, faces))
    with pytest.raises(hn.InputError, match=f"bodies.part.shape.*part.obj.*{cause}"):
        hn.check(model)
    if flaw != "open":
        model.update("bodies", "part", {"density": None, "mass": 1, "inertia": 1})
        model.add_plane("floor", normal=[0, 0, 1])
        with pytest.raises(hn.InputError, match=f"bodies.part.*part.obj.*{cause}"):
            hn.simulate(model, 0.01)


def test_overlapping_solids_and_a_gentle_hollow_are_not_taken_for_their_hull(tmp_path):
    slab, box = trimesh.creation.box([2, 1, 0.1]), trimesh.creation.box
    kerb = joined(slab, box([1, 0.8, 0.06]).apply_translation([0.7, 0, 0.04]))
    corner = joined(box(bounds=[[0, 0, 0], [3, 2, 1]]), box(bounds=[[0, 0, 0], [2, 3, 1]]))
    block = cube(1).subdivide().subdivide().subdivide().subdivide().subdivide()
    x, y, z = block.vertices.T
    dished = np.column_stack([x, y, z - 5e-4 * (z == 0.5) * (np.cos(np.pi * x) * np.cos(np.pi * y)) ** 2])
    for k, mesh in enumerate([kerb, corner, (dished, block.faces)]):
        assert not is_convex(Geometry(Primitive.TRIANGLES, file=saved(tmp_path, *mesh, f"{k}.obj")))


def test_convex_meshes_are_told_from_those_with_a_dent_a_gap_or_a_hole(tmp_path):
    ball, block = trimesh.creation.icosphere(3), cube(1).subdivide().subdivide().subdivide().subdivide()
    dented = block.vertices.copy()
    dented[np.linalg.norm(dented - [0, 0, 0.5], axis=1).argmin(), 2] -= 0.01
    meshes = [(ball.vertices, ball.faces), (block.vertices, block.faces), (dented, block.faces)]
    meshes += [joined(cube(1), cube(1, (2, 0, 0))), (ball.vertices, ball.faces[1:])]
    files = [saved(tmp_path, *mesh, f"{k}.obj") for k, mesh in enumerate(meshes)]
    assert [is_convex(Geometry(Primitive.TRIANGLES, file=file)) for file in files] == [True, True, False, False, False]
    mirrored = triangles_of(Geometry(Primitive.TRIANGLES, file=files[1], scale=(-1.0, 2.0, 1.0)))
    assert mirrored.cone_volumes().sum() == pytest.approx(2)


@pytest.mark.parametrize(("unit", "up"), [(0.001, "Z_UP"), (0.0254, "Y_UP"), (1e-6, "X_UP")])
def test_collada_has_its_unit_and_no_up_axis(unit, up, tmp_path):
    text = trimesh.exchange.dae.export_collada(trimesh.creation.box([10, 20, 30]).apply_translation([1, 2, 3])).decode()
    text = re.sub("<up_axis>.*</up_axis>", f'<unit name="u" meter="{unit}"/><up_axis>{up}</up_axis>', text)
    (file := tmp_path / "part.dae").write_text(text, "utf-8")
    vertices = mesh_file(str(file)).written.vertices
    bounds = np.array([vertices.min(axis=0), vertices.max(axis=0)])
    np.testing.assert_allclose(bounds, unit * np.array([[-4, -8, -12], [6, 12, 18]]))
    (said,) = hn.check(part(str(file), scale=unit)).warnings
    assert f"unit of {unit:g} m" in said
    # Pinocchio's loader ignores the unit too.
    peer = unit * pytest.importorskip("coal").MeshLoader().load(str(file)).vertices()
    np.testing.assert_allclose(bounds, [peer.min(axis=0), peer.max(axis=0)], rtol=1e-6)


def test_only_the_moving_links_of_a_urdf_are_hulls(tmp_path):
    ell().export(tmp_path / "ell.stl")
    link = '<link name="{}"><collision><geometry><mesh filename="ell.stl"/></geometry></collision></link>'
    joint = '<joint name="{2}" type="{0}"><parent link="{1}"/><child link="{2}"/></joint>'
    joints = joint.format("fixed", "a", "b") + joint.format("continuous", "b", "c") + joint.format("fixed", "c", "d")
    (file := tmp_path / "r.urdf").write_text(f"<robot>{''.join(map(link.format, 'abcd'))}{joints}</robot>")
    assert [body.shape[0].convex for body in hn.load(file).bodies.values()] == [False, False, True, True]
    assert all(body.shape[0].convex for body in hn.load(file, floating=True).bodies.values())


def terrain(**keys):
    model = hn.Model()
    model.add_body("hill", mass=1, shape={"type": "heightfield", "size": [4, 2], **keys})
    model.add_joint("base", "fixed", between=["ground", "hill"])
    return model


def heights_in(model):
    hn.check(model)
    return heights_of(model.bodies["hill"].shape[0].geometry(3, lambda value: value))


HEIGHTS = [[0, 0.5, 1], [-1.25, 2, 3]]


@pytest.mark.parametrize(
    "data",
    [
        b"0,0.5,1\n-1.25,2,3",
        "sep=;\r\n0;0,5;1\r\n−1,25;2;3".encode(),
        b"\xef\xbb\xbf0;0,5;1;\r\n-1,25;2;3;\r\n;;;\r\n",
        b"# metres; by hand\n 0  5e-1 1\n\n-1.25 2 3  # north\n",
        b'"0", "0.5", "1"\r"-1.25", "2", "3"\r',
        "0\t0,5\t1\r\n-1,25\t2\t3\r\n".encode("utf-16"),
    ],
)
def test_heights_are_read_as_spreadsheets_save_them(data, tmp_path):
    (tmp_path / "h.csv").write_bytes(data)
    assert heights_in(terrain(file=str(tmp_path / "h.csv"))).tolist() == HEIGHTS


@pytest.mark.parametrize("text", ['"0,5",1\n"-0,5","1,0"\n', ".5 1.\n-.5 1.\n"])
def test_quoted_decimal_commas_and_bare_points_are_heights(text, tmp_path):
    (tmp_path / "h.csv").write_text(text, "utf-8")
    assert heights_in(terrain(file=str(tmp_path / "h.csv"))).tolist() == [[0.5, 1], [-0.5, 1]]


def test_a_coloured_map_and_a_survey_with_voids_are_refused(tmp_path):
    Image.new("RGB", (2, 2), "green").save(tmp_path / "map.png")
    Image.fromarray(np.array([[1, 2], [3, -9999]], np.float32)).save(tmp_path / "dem.tif", tiffinfo={42113: "-9999"})
    for name, cause in (("map.png", "is in colour"), ("dem.tif", "marks 1 place")):
        with pytest.raises(hn.InputError, match=f"bodies.hill.shape.*{name}.*{cause}"):
            hn.check(terrain(file=str(tmp_path / name)))


def test_balls_that_start_under_a_height_field_are_named():
    model = terrain(heights=[[0, 0], [1, 0]], size=[2, 2], rpy=[0, 0, np.pi / 2], position=[5, 0, 0])
    model.set_contact(friction=0.5)
    # The peak lies at (4, -1).
    for name, place in {"deep": [4.2, -0.8, 0.5], "clear": [5.8, 0.8, 0.5], "beside": [3.5, -0.8, -1]}.items():
        model.add_particle(name, mass=1, radius=0.1, position=place)
    with pytest.warns(hn.HolonomWarning, match=r"under the height field of hill, .*: deep\. Raise"):
        hn.simulate(model, 0.002, dt=1e-3)


def test_heights_come_from_arrays_and_images_and_are_saved(tmp_path):
    np.save(tmp_path / "h.npy", HEIGHTS)
    for keys in ({"file": str(tmp_path / "h.npy")}, {"heights": np.array(HEIGHTS)}):
        hn.save(terrain(scale=2, friction=0.3, **keys), tmp_path / "m.toml")
        again = hn.load(tmp_path / "m.toml")
        assert (heights_in(again) / 2).tolist() == HEIGHTS
        assert again.bodies["hill"].shape[0].friction == 0.3
    for kind, white in ((np.uint8, 255), (np.uint16, 65535)):
        Image.fromarray(np.array([[white, 0], [0, white // 5]], kind)).save(file := tmp_path / f"{white}.png")
        np.testing.assert_allclose(heights_in(terrain(file=str(file), scale=10)), [[0, 2], [10, 0]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,1,2\n0,1\n", "line 2: has 2 values, but the first has 3"),
        ("a,b\n0,1\n0,1\n", "line 1: 'a' is not a number"),
        ("0,,1\n0,1,2\n", "line 1: '' is not a number"),
        ("0,1\n0,nan\n", "nan in row 2, column 2"),
        ("0,1\n", "at least two rows"),
        ("", "at least two rows"),
    ],
)
def test_a_bad_heights_file_is_refused_by_name(text, cause, tmp_path):
    (tmp_path / "h.csv").write_text(text, "utf-8")
    with pytest.raises(hn.InputError, match=f"bodies.hill.shape.*h.csv.*{cause}"):
        hn.check(terrain(file=str(tmp_path / "h.csv")))


def test_bad_heights_are_refused():
    for heights, cause in (([[0, 1], [0]], "row 2 has 1"), ([[0, 1], [0, np.nan]], "finite"), ([0, 1], "not a list")):
        with pytest.raises(hn.InputError, match=f"bodies.hill.shape.heights.*{cause}"):
            terrain(heights=heights)
    model = terrain(heights=HEIGHTS)
    model.set("base.type", "spherical")
    with pytest.raises(hn.InputError, match=r"bodies\.hill\.shape: a heightfield can't move"):
        hn.check(model)


def test_a_moving_concave_mesh_holds_a_ball_in_its_corner(tmp_path):
    ell().export(file := tmp_path / "ell.stl")
    model = hn.Model(gravity=[0, -9.81, 0])
    model.add_plane("floor", normal=[0, 1, 0], friction=1)
    model.add_body("step", mass=10, shape={"type": "mesh", "file": str(file), "scale": 2, "friction": 1})
    model.add_particle("ball", mass=0.1, radius=0.03, position=[0.25, 0.24, 0.1])
    with pytest.warns(hn.HolonomWarning, match=r"ell.stl\" of step collides as \d convex pieces, with an error"):
        result = hn.simulate(model, 0.2, method="moreau-jean", dt=1e-3, options={"anticipate": 1})
    assert result["ball.y"][-1] == pytest.approx(0.23, abs=2e-3)


def test_pieces_repeat_in_silence_are_cached_and_have_the_error_stated(tmp_path, monkeypatch):
    trimesh.creation.annulus(0.06, 0.1, 0.04, 24).export(file := tmp_path / "ring.stl")
    monkeypatch.setenv("HOLONOM_CACHE", str(tmp_path / "first"))
    pieces, error = convex_pieces.split(mesh_file(str(file)))
    # The pieces' deepest reach into the bore, whose flats lie at 0.06 cos(π / 24) from the axis.
    sides = np.vstack([piece.vertices[piece.faces] for piece in pieces])[..., :2]
    nearest = np.linalg.norm(sides + np.roll(sides, 1, axis=1), axis=2).min() / 2
    assert error == pytest.approx(0.06 * np.cos(np.pi / 24) - nearest, rel=0.25)
    assert 0 < error < 0.006

    monkeypatch.setitem(sys.modules, "coacd", None)
    (copy := tmp_path / "copy.stl").write_bytes(file.read_bytes())
    assert convex_pieces.split(mesh_file(str(copy))).error == error

    monkeypatch.setenv("HOLONOM_CACHE", str(tmp_path / "second"))
    script = "import holonom.parts.shapes.convex_pieces as c, holonom.parts.shapes.mesh_files as m, sys\n"
    script += "print(c.split(m.mesh_file(sys.argv[1])).error)"
    done = subprocess.run([sys.executable, "-c", script, file], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"{error}\n", "")


@pytest.mark.parametrize("source", ['nrow="3" ncol="2" elevation="1 2 3 4 9 5"', 'file="land.png"'])
def test_an_mjcf_height_field_has_mujocos_heights(source, tmp_path):
    Image.fromarray(np.array([[10, 20], [30, 40], [90, 50]], np.uint8)).save(tmp_path / "land.png")
    (file := tmp_path / "m.xml").write_text(
        f'<mujoco><asset><hfield name="h" size="2 3 0.5 1" {source}/></asset><worldbody><geom name="hill" '
        'type="hfield" hfield="h"/><body pos="0 0 2"><freejoint/><geom size="0.1"/></body></worldbody></mujoco>'
    )
    with pytest.warns(hn.HolonomWarning, match="Contact is hard"):
        shape = hn.load(file).bodies["hill"].shape[0]
    peer = pytest.importorskip("mujoco").MjModel.from_xml_path(str(file))
    np.testing.assert_allclose(shape.heights, 0.5 * peer.hfield_data.reshape(3, 2), atol=1e-7)
    assert shape.size == (4, 6)


@pytest.mark.parametrize("second", ["\nv ", "\n  v ", "\nv\t", "\rv ", " # the corner\nv ", "\nv\xa0"])
def test_an_obj_file_keeps_each_vertex_however_its_line_begins(second, tmp_path):
    text = f"v 0 0 0{second}1 0 0\nv 0 1 0\nv 0 0 1\nv 9 9 9\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    (tmp_path / "corner.obj").write_bytes(text.encode("utf-8-sig"))
    assert mesh_file(str(tmp_path / "corner.obj")).moments.volume == pytest.approx(1 / 6)
