"""Rewrites the tables of methods.md from the method records, and with --study runs the long study again."""

import re
import sys
from pathlib import Path

import holonom as hn
from holonom.methods.catalogue import METHODS, lacked_by

PAGE = Path(__file__).with_name("methods.md")
STUDIED = ["rk4:none", *(f"rk4:baumgarte:alpha={gain}" for gain in (1, 10, 100)), "rk4:projection"]
STUDIED += ["pbd", "xpbd:substeps=20:iterations=2", "rattle"]


def table(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join("| " + " | ".join(cells) + " |" for cells in (head, ["---"] * len(head), *rows))


def capabilities() -> str:
    head = ["Method", "Family", "Orders", "Error control", "`solve_ode`", "Can't honour"]
    rows = [
        [
            f"`{m.name}`",
            m.family,
            ", ".join(map(str, m.orders)),
            "yes" if m.adaptive else "",
            "yes" if m.solves_odes else "",
            ", ".join(lacked_by(m)).replace("contact", "hard contact"),
        ]
        for m in METHODS.values()
    ]
    return table(head, rows)


def options() -> str:
    takers: dict[tuple[str, str, str], list[str]] = {}
    for method in METHODS.values():
        for key, option in method.options.items():
            row = (f"`{key}`", option.meaning[0].upper() + option.meaning[1:], ", ".join(map(str, option.choices)))
            takers.setdefault(row, []).append(f"`{method.name}`")
    return table(["Methods", "Option", "Meaning", "Values"], [[", ".join(of), *row] for row, of in takers.items()])


def study() -> str:
    rows = [[f"`{method}`"] for method in STUDIED]
    for name in ("double-pendulum", "double-four-bar"):
        comparison = hn.compare(hn.load(name), [f"{method}:dt=0.005" for method in STUDIED], until=1000, every=0.1)
        for cells, row in zip(rows, comparison.rows, strict=True):
            failed = [f"fails at {row.result['t'][-1]:.0f} s" if row.result else "", ""]
            cells += failed if row.failure else [f"{row.violation:.0e}", f"{row.energy_drift:.2g}"]
    head = [f"{name}: {what}" for name in ("Double pendulum", "Four-bar") for what in ("violation (m)", "energy (J)")]
    return table(["Method", *head], rows)


def rewritten(text: str, with_study: bool = False) -> str:
    makers = (capabilities, options, study) if with_study else (capabilities, options)
    for make in makers:
        name = make.__name__
        text = re.sub(rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", make() + "\n", text)
    return text


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text("utf-8"), "--study" in sys.argv), "utf-8")
