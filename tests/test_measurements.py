"""Measured tables: their encodings, their units and their faults."""

import math
import subprocess
import sys

import numpy as np
import pytest

import holonom as hn
from holonom.formats.files import read_text
from holonom.formats.measurements import Measurements
from holonom.parts.shapes.outline_files import read_outline

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.fixture
def log(tmp_path):
    def write(text):
        (tmp_path / "log.csv").write_text(text, encoding="utf-8")
        return tmp_path / "log.csv"

    return write


def cart():
    model = hn.Model(dimensions=2)
    model.add_body("cart", mass=1, inertia=1)
    model.add_joint("rail", "prismatic", between=["ground", "cart"], axis=[1, 0], velocity=0)
    return model


def ramp(slope):
    return "".join(f"{k / 10},{slope * k / 10}\n" for k in range(1, 10))


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("text", ["t,x [µm]\n0,1\n", 'name = "Größe – 5 €"\n', "x°", "t;x\n" + "0,1;2,5\n" * 900 + "é"])
def test_text_reads_the_same_in_each_encoding(text, encoding, tmp_path):
    (tmp_path / "a").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    notes = []
    assert read_text(tmp_path / "a", notes) == text
    assert bool(notes) == (encoding == "cp1252")


def test_a_title_in_another_code_page_costs_no_number(tmp_path):
    (tmp_path / "a.csv").write_bytes("Prüfstand\nt,x\n0,1\n".encode("cp850"))
    assert Measurements(tmp_path / "a.csv")["x"].tolist() == [1]


@pytest.mark.parametrize(
    "written, wanted, factor",
    [
        ("nm", "m", 1e-9),
        ("nm/s2", "m/s²", 1e-9),
        ("nm", "N m", 1),
        ("Nm", "N m", 1),
        ("N·M", "N m", 1),
        ("kN m", "N m", 1e3),
        ("kn", "N", 1e3),
        ("mN", "N", 1e-3),
        ("MN", "N", 1e6),
        ("lbf", "N", 4.4482216152605),
        ("MM", "m", 1e-3),
        ("µm", "m", 1e-6),
        ("in", "m", 0.0254),
        ("ft/s^2", "m/s²", 0.3048),
        ("km/h", "m/s", 1 / 3.6),
        ("°", "rad", math.pi / 180),
        ("°/s2", "rad/s²", math.pi / 180),
        ("mrad", "rad", 1e-3),
        ("rev", "rad", math.tau),
        ("RPM", "rad/s", math.tau / 60),
        ("kJ", "J", 1e3),
        ("-", "rad", 1),
    ],
)
def test_a_unit_is_converted_by_its_dimension(written, wanted, factor, log):
    for header in (f"t [Ms],x [{written}]", f"t,x\nms,{written}"):
        data = Measurements(log(f"{header}\n500,2\n"))
        assert [*data.t, *data.column("x", wanted)] == pytest.approx([0.5, 2 * factor], rel=1e-14, abs=0)


@pytest.mark.parametrize(
    "written, wanted",
    [("kN", "m"), ("Nm", "m"), ("deg", "m"), ("mm", "rad"), ("%", "rad"), ("Hz", "rad/s"), ("m/s", "m"), ("N", "N m")],
)
def test_a_unit_of_another_dimension_is_refused(written, wanted, log):
    with pytest.raises(hn.InputError, match=f'x is in {wanted}, and "{written}"'):
        Measurements(log(f"t,x [{written}]\n0,1\n")).column("x", wanted)


@pytest.mark.parametrize("written", ["clicks", "m/", "2 m", "m^9^9^9", "9^⁹⁹⁹⁹⁹⁹⁹⁹⁹⁹", "'", "1/0"])
def test_an_unknown_unit_is_refused_only_where_it_is_used(written, log):
    data = Measurements(log(f"t,x [{written}],y\n0,1,2\n"))
    assert data.column("y", "m").tolist() == [2]
    with pytest.raises(hn.InputError, match="is not known"):
        data.column("x", "m")


def test_fit_and_size_take_the_dimension_from_the_model(log):
    found = hn.fit(cart(), log("t,rail.position [nm]\n" + ramp(2000)), ["rail.velocity"])
    assert found.values["rail.velocity"] == pytest.approx(2e-6, rel=1e-6)
    with pytest.raises(hn.InputError, match="kN"):
        hn.fit(cart(), log("t,rail.position [kN]\n" + ramp(2)), ["rail.velocity"])
    with pytest.raises(hn.InputError, match="deg"):
        hn.size(cart(), "rail", table=log("t,rail.position [deg]\n0,0\n" + ramp(2)))
    with pytest.raises(hn.InputError, match="t is in s"):
        Measurements(log("t [mm],x\n0,1\n"))


@pytest.mark.parametrize(
    "text, line",
    [
        ("t,x\n0.0,ERR\n1,2\n", 2),
        ("x,t\nERR,0.0\n1,2\n", 2),
        ("t,x\nERR,ERR\n1,2\n", 2),
        ("Rig,7\nt,x\ns,mm\n0.0,ERR\n0.5,ERR\n1,2\n", 4),
        ("t;x;y\n\n0;OVER;OVER\n1;2;3\n", 3),
    ],
)
def test_a_faulty_first_row_is_named(text, line, log):
    with pytest.raises(hn.InputError, match=f"line {line}:"):
        Measurements(log(text))


@pytest.mark.parametrize(
    "text",
    [
        "t,x\n# started at noon, by hand\n0,\n1,2\n",
        "t,note,x\n0,start,\n1,,2\n",
        't,x,note\n0,,"open\n1,2,shut"\n',
        "t,x,supply\ns,m,V\n0,,12\nt,x,supply\n1,2,12\n",
    ],
)
def test_remarks_and_spare_channels_cost_no_row(text, log):
    data = Measurements(log(text))
    np.testing.assert_array_equal([data.t, data["x"]], [[0, 1], [np.nan, 2]])


def test_a_name_in_another_case_is_suggested(log):
    with pytest.raises(hn.InputError, match=r'Did you mean "rail\.position"'):
        hn.fit(cart(), log("Time,Rail.Position\n" + ramp(2)), ["rail.velocity"])
    data = Measurements(log("t,cart.x,CART.VX\n0,1,2\n"))
    assert data.among(["cart.x", "cart.vx"]) == ["cart.x"] and '"cart.vx"' in data.notes[0]


@pytest.mark.parametrize("name", ["cart.urdf", "cart.XML", "cart.mjcf"])
def test_save_refuses_a_name_that_would_not_load(name, tmp_path):
    with pytest.raises(hn.InputError, match=r"\.toml"):
        hn.save(cart(), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_libraries_are_imported_only_when_they_are_needed(log):
    file = log("t [s],x [m]\n0,1\n")
    script = f"""if True:
        import sys, holonom as hn
        from holonom.formats.measurements import Measurements
        hn.load("pendulum")
        assert not {{"pandas", "pint", "charset_normalizer", "numba"}} & sys.modules.keys()
        Measurements({str(file)!r}).column("x", "m")
        assert "pint" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("unit", ["degC", "dBm"])
def test_a_unit_that_no_factor_converts_is_refused(unit, tmp_path):
    (file := tmp_path / "log.csv").write_text(f"t,a [{unit}]\n0,1\n1,2\n", "utf-8")
    with pytest.raises(hn.InputError, match="Convert it to SI"):
        Measurements(file)["a"]


@pytest.mark.parametrize("cell", ["#DIV/0!", "#WERT!", "#NAME?", "####"])
def test_a_spreadsheets_error_does_not_pass_for_a_comment(cell, tmp_path):
    path = tmp_path / "points.csv"
    path.write_text(f"t,x\n0,0\n#### a remark, 1 of 2\n{cell},2\n1,0\n2,1\n", "utf-8")
    for read in (Measurements, read_outline):
        with pytest.raises(hn.InputError, match=r"line 4: .#.* is not a number"):
            read(path)
