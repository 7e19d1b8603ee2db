"""The built-in examples: model files, and scripts for what one run can't show.

The scripts are users' programs. They lie in a folder that is no package, since Holonom only copies them out.
"""

from pathlib import Path

_FOLDER = Path(__file__).parent


def example_models() -> dict[str, Path]:
    return {file.stem: file for file in sorted(_FOLDER.glob("*.toml"))}


def all_examples() -> dict[str, Path]:
    scripts = {file.stem.replace("_", "-"): file for file in sorted(_FOLDER.glob("scripts/*.py"))}
    return example_models() | scripts


def meshes_of(file: Path) -> list[Path]:
    """The meshes and outlines that an example needs beside it. They have its name."""
    return [own for own in map(file.with_suffix, (".obj", ".csv")) if own.is_file()]


def title_of(file: Path) -> str:
    """The first line of an example, which says what it is."""
    return file.read_text(encoding="utf-8").splitlines()[0].strip('#" ')
