"""Whatever the input, the answer is a result or an error in words. HOLONOM_FUZZ sets the number of examples."""

import contextlib
import inspect
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mechanisms import DATA, rod_pendulum

import holonom as hn
from holonom.examples import example_models
from holonom.expressions import parse
from holonom.formats.measurements import Measurements

pytestmark = pytest.mark.filterwarnings("ignore::holonom.HolonomWarning")
EXAMPLES = int(os.environ.get("HOLONOM_FUZZ", 120))
ODD = [
    "",
    "0",
    "-1",
    "1e308",
    "1e40",
    "1e-320",
    "1e-40",
    "nan",
    "inf",
    "[]",
    "[[]]",
    "{}",
    "true",
    '"ground"',
    '"t"',
    '""',
    "1 2",
    "0 0 0",
]
ODD += [
    "[0, 0]",
    "[0, 0, 0]",
    '"1/0"',
    "\0",
    "\n",
    ",",
    ";",
    "<",
    '"',
    "=",
    "é",
    "1979-05-27",
    "{a=1}",
    "../" * 40,
    "x" * 300,
]
URDF = """<robot name="r"><material name="m"><color rgba="1 0 0 1"/></material><link name="a"/>
<link name="b"><inertial><origin xyz="0 0 1" rpy="0 0 0"/><mass value="1"/>
<inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>
<visual><geometry><box size="1 1 1"/></geometry><material name="m"/></visual>
<collision><geometry><cylinder radius="1" length="2"/></geometry></collision></link><link name="c"/>
<joint name="j" type="revolute"><parent link="a"/><child link="b"/><axis xyz="0 1 0"/><origin xyz="1 0 0"/>
<limit lower="-1" upper="1" effort="1" velocity="1"/><dynamics damping="1" friction="0.1"/></joint>
<joint name="k" type="prismatic"><parent link="b"/><child link="c"/><mimic joint="j" multiplier="2"/></joint></robot>"""
SMALL = ("pendulum", "driven-four-bar", "rolling-disc", "woodpecker", "bob-in-wind", "heavy-top")
SEEDS = {
    ".toml": [file.read_text("utf-8") for file in (*map(example_models().get, SMALL), DATA / "formats/model-1.toml")],
    ".xml": [file.read_text("utf-8") for file in sorted((DATA / "robots").glob("*.xml"))],
    ".urdf": [URDF],
    ".csv": ["Rig 7\nTime (ms);x [mm];y\n0;1,5;2\n500;#N/A;3\n1000;-1,25;4\n", "t,x\n0,1.5\n0.5,\n1,2e3\n"],
}


def mutated(text, edits):
    """Words, numbers and lists are swapped for odd ones, or for others of the same text."""
    pieces = re.split(r'(\[[^\[\]\n]*,[^\[\]\n]*\]|(?<==")[^"]*|[-\w.]+)', re.sub(r"(?m)^#.*", "", text))
    words = pieces[1::2]
    for place, choice in edits:
        pieces[1 + 2 * (place % len(words))] = ODD[choice % len(ODD)] if choice % 3 else words[choice % len(words)]
    return "".join(pieces)


@pytest.mark.parametrize("kind", SEEDS)
@settings(max_examples=EXAMPLES)
@given(seed=st.integers(0, 2**32))
def test_a_damaged_file(kind, seed, tmp_path):
    rng, file = np.random.default_rng(seed), tmp_path / f"a{kind}"
    file.write_text(
        mutated(SEEDS[kind][seed % len(SEEDS[kind])], rng.integers(0, 10**6, (rng.integers(1, 4), 2))), "utf-8"
    )
    with contextlib.suppress(hn.InputError):
        assert (
            np.isfinite(Measurements(file).t).all() if kind == ".csv" else hn.check(hn.load(file)).constraint_rows >= 0
        )


@settings(max_examples=5 * EXAMPLES)
@given(
    st.lists(
        st.sampled_from([*"()+-*/^,.`° x", "sin", "min", "atan2", "sqrt", "log", "deg", "pi", "9", "0", "1e308"])
    ).map("".join)
    | st.text()
)
def test_any_expression(text):
    with contextlib.suppress(hn.InputError):
        assert np.isfinite(parse(text).number(lambda _: -0.5))


JUNK = [None, "junk", -1, np.nan, 1e300, [], [None], {"junk": 1}, [[0, 1]], object(), True]


def good_calls(folder):
    model, file = rod_pendulum(), folder / "a"
    hn.simulate(model, 1, out=f"{file}.npz")
    data = {"t": [0, 0.1, 0.2, 0.3], "tip.x": [1, 1, 0.96, 0.8]}
    own = {"model": model, "until": 0.1, "joint": "pivot", "parameters": ["rod.mass"], "data": data, "of": "tip"}
    own |= {"targets": {"pivot": 0.1}, "stiffness": 1, "damping": 1, "mass": 1, "values": {"rod.mass": [1, 2]}}
    own |= {
        "ranges": {"L": (0, 1)},
        "count": 2,
        "f": lambda t, y: -y,
        "span": (0, 1),
        "y0": [1],
        "actions": {"pivot": 1},
    }
    own |= {
        "num_envs": 2,
        "what": model,
        "file": f"{file}.png",
        "path": f"{file}.npz",
        "methods": ["rk4"],
        "joints": ["pivot"],
    }
    other = {"load": {"path": "pendulum", "parameters": None}, "save": {"path": f"{file}.toml"}, "size": {"speed": 1}}
    other |= {"Model": {"parameters": None}, "inverse_kinematics": {"targets": {"tip.x": 0.5}}}
    other |= {"operational_space": {"targets": {"tip.y": 0.1}}, "Simulator": {}}
    other |= {"rollout": {"controls": [[[0.0]]], "dt": 0.01}}
    for name in (
        set(hn.__all__) - {"live", "Result"} - {name for name in hn.__all__ if name.endswith(("Error", "Warning"))}
    ):
        keys = [key for key, p in inspect.signature(getattr(hn, name)).parameters.items() if p.kind != p.VAR_KEYWORD]
        yield name, keys, {key: own[key] for key in keys if key in own} | other.get(name, {})


def test_junk_in_any_argument_of_any_call(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wrong = {}
    for name, keys, good in sorted(good_calls(tmp_path)):
        for key in keys:
            for junk in JUNK if EXAMPLES > 500 else JUNK[len(key) % 3 :: 3]:
                try:
                    getattr(hn, name)(**good | {key: junk})
                except hn.HolonomError:
                    pass
                except Exception as error:
                    wrong.setdefault(f"{name}({key})", []).append(f"{junk!r:.12} {error!r:.50}")
    assert not wrong, "\n".join(f"{call}: {found[:2]}" for call, found in wrong.items())


PARTICLE = "[particles.b]\nmass = 1\n[run]\nuntil = 1\n"
OVERSIZED = {
    "size.toml": lambda: "#" * 65_000_000,
    "values.toml": lambda: "gravity = [" + "1," * 6_000_000 + "]",
    "brackets.toml": lambda: "gravity = " + "[" * 100_000,
    "dots.toml": lambda: "a" + ".a" * 200_000 + " = 1",
    "parts.toml": lambda: "".join(f"[particles.p{i}]\n" for i in range(1_100_000)),
    "expression.toml": lambda: PARTICLE.replace("1", '"' + "1+" * 20_000 + '1"', 1),
    "rows.toml": lambda: PARTICLE + "every = 1e-12",
    "steps.toml": lambda: PARTICLE + "dt = 1e-15",
    "number.toml": lambda: PARTICLE.replace("1", "1e200", 1),
    "depth.xml": lambda: "<mujoco><worldbody>" + "<body>" * 100_000,
    "entities.urdf": lambda: '<!DOCTYPE r [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><robot name="&b;"/>',
}


@pytest.mark.skipif(sys.platform != "linux", reason="it sets limits on a process")
@pytest.mark.parametrize("name", OVERSIZED)
def test_what_is_past_a_limit_is_refused_under_caps_on_memory_and_time(name, tmp_path):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    (tmp_path / name).write_text(OVERSIZED[name](), "utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "holonom", "run", tmp_path / name], preexec_fn=cap, capture_output=True
    )
    (tmp_path / name).unlink()
    assert done.returncode == 2 and done.stderr.startswith(b"error: ") and len(done.stderr) < 500
