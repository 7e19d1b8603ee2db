"""Redraws the gallery and the README's animation: python docs/make_gallery.py"""

import contextlib
import runpy
from pathlib import Path

from PIL import Image

import holonom as hn
from holonom.examples import all_examples, example_models, title_of

DOCS = Path(__file__).parent
MOMENTS = {"bouncing-ball": 0.8, "dominoes": 0.5, "pile": 0.6, "newtons-cradle": 0.0, "damped-pendulum": 6.5}
MOMENTS |= {"hoist": 0.8, "hopper": 0.36, "rover": 2.0, "trotting-robot": 2.06}
MOMENTS |= {"crane": 2.4, "flexible-rod": 0.0786, "valve-train": 0.004}
MOMENTS |= {"hydraulic-boom": 2.4, "suspension": 0.8}


def page() -> str:
    lines = ["# Gallery", "", "Each command opens a live view. `python docs/make_gallery.py` redraws this page.", ""]
    lines += ["| Picture | Example |", "| --- | --- |"]
    for name, file in example_models().items():
        lines.append(f"| ![{name}](gallery/{name}.png) | {title_of(file)}<br>`holonom view {name}` |")
    return "\n".join(lines) + "\n"


def main() -> None:
    (DOCS / "gallery").mkdir(exist_ok=True)
    for name in example_models():
        picture = DOCS / f"gallery/{name}.png"
        hn.animate(hn.load(name), picture, size=(400, 280), at=MOMENTS.get(name))
        Image.open(picture).quantize(255, Image.Quantize.MAXCOVERAGE).save(picture, optimize=True)
    hn.animate(hn.load("andrews"), DOCS / "gallery/opening.gif", size=(300, 260), speed=0.008)
    with contextlib.chdir(DOCS / "gallery"):
        runpy.run_path(str(all_examples()["valve-float"]))
    (DOCS / "gallery.md").write_text(page(), "utf-8")


if __name__ == "__main__":
    main()
