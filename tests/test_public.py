"""What users may rely on: the public names, their arguments, the commands' flags and the model file's schema."""

import inspect
import json
import os
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest
import typer
from mechanisms import DATA

import holonom as hn
from holonom.cli import app
from holonom.examples import example_models

PINNED = DATA / "public.txt"


def arguments(function):
    marks = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**", "KEYWORD_ONLY": "named "}
    listed = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return ", ".join(
        marks.get(p.kind.name, "") + p.name + (f"={p.default!r}" if p.default is not p.empty else "") for p in listed
    )


def members(kind):
    """The methods, properties and declared attributes of a class that users are handed."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("holonom")]
    for name in sorted({name for base in own for name in (*vars(base), *getattr(base, "__annotations__", ()))}):
        member = inspect.getattr_static(kind, name, None)
        if not name.startswith("_"):
            yield f"{kind.__name__}.{name}" + (f"({arguments(member)})" if inspect.isfunction(member) else "")


def public():
    from holonom.analysis.pose import Pose
    from holonom.simulation.snapshots import Snapshot
    from holonom.simulation.summary import Summary
    from holonom.view.live import LiveView

    lines, kinds = [], {Pose, Snapshot, Summary, LiveView}
    for name in hn.__all__:
        thing = getattr(hn, name)
        plain = inspect.isclass(thing) and (issubclass(thing, BaseException) or thing is hn.Result)
        lines.append(name if plain else f"{name}({arguments(thing)})")
        kinds.add(thing if inspect.isclass(thing) else inspect.signature(thing).return_annotation)
    for kind in sorted((kind for kind in kinds if inspect.isclass(kind)), key=lambda kind: kind.__name__):
        lines += members(kind)
    for name, command in typer.main.get_command(app).commands.items():
        lines += [f"holonom {name} {flag}" for parameter in command.params for flag in parameter.opts if flag[0] == "-"]
    return lines


def test_the_public_names_are_the_pinned_ones():
    """A line may be added, or gain an optional argument, but no more. To rewrite them: python tests/test_public.py"""
    assert public() == PINNED.read_text("utf-8").splitlines()


def test_the_schema_is_current_and_tells_good_files_from_bad():
    text = (Path(hn.__file__).parent / "model.schema.json").read_text("utf-8")
    assert text == runpy.run_path(str(DATA.parent.parent / "docs/make_schema.py"))["schema"]()
    judge = jsonschema.Draft202012Validator(json.loads(text))
    for file in (*example_models().values(), *DATA.glob("*problems/*/model.toml"), DATA / "formats/model-1.toml"):
        judge.validate(tomllib.loads(file.read_text("utf-8")))
    assert judge.is_valid({"joints": {"j": {"type": "Hinge"}}})
    for bad in ({"bodies": {"b": {"mas": 1}}}, {"joints": {"j": {"type": "door"}}}, {"gravity": 9.81}):
        assert not judge.is_valid(bad)


@pytest.mark.skipif(
    sys.platform != "linux" or bool(os.environ.get("HOLONOM_BOUNDS")), reason="it needs a process of its own"
)
def test_the_bounds_checks_catch_one_entry_too_many(tmp_path):
    script = """if True:
        import bounds, numpy as np
        from holonom.codegen.lowering import Compiled
        from holonom.codegen.program import Place, each
        bounds.install()
        double = Compiled(each(20, lambda x: 2 * x, Place("out", 0), Place("y", 0))).bind(np.zeros(1), np.zeros(1))
        double(0.0, np.zeros(20), np.zeros(20))
        print("within", flush=True)
        double(0.0, np.zeros(20), np.zeros(19))
    """
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=DATA.parent, env=os.environ | {"TMPDIR": str(tmp_path)}, capture_output=True
    )
    assert done.stdout == b"within\n" and done.returncode < 0


if __name__ == "__main__":
    PINNED.write_text("\n".join(public()) + "\n", "utf-8")
