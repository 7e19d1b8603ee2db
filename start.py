"""Set up a virtual environment in this checkout, if need be, and run Holonom in it. Only Python is needed.

python start.py run pendulum --plot pendulum.png    any holonom command
python start.py test [pytest's arguments]
python start.py lint
python start.py install                             only set up, for both of those
python start.py benchmark [workload ...]
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = Path(os.environ.get("HOLONOM_VENV", ROOT / ".venv"))
PROGRAMS = ENVIRONMENT / ("Scripts" if sys.platform == "win32" else "bin")
TASKS = {
    # Each worker starts on a long stretch of the tests, so that two seldom compile the same model.
    "test": ("test", [["pytest", "-q", "-rs", "-n", "auto", "--maxprocesses", "4", "--dist", "worksteal"]]),
    "lint": ("lint", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]),
    "benchmark": ("benchmarks", [["python", "benchmarks/run.py"]]),
}


def run(program: str, *arguments: str, folder: Path | None = None) -> None:
    try:
        status = subprocess.call([str(PROGRAMS / program), *arguments], cwd=folder)
    except KeyboardInterrupt:
        status = 1
    if status:
        sys.exit(status)


def install(*extras: str) -> None:
    stamps = [ENVIRONMENT / f"installed-{extra}" for extra in extras]
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if all(stamp.exists() and stamp.read_text() == wanted for stamp in stamps):
        return
    print(f"Installing into {ENVIRONMENT}. This takes a minute or so, once.", file=sys.stderr)
    if not any(ENVIRONMENT.glob("installed-*")):
        venv.create(ENVIRONMENT, with_pip=True)
    target = f".[{','.join(extras)}]" if any(extras) else "."
    run(
        "python",
        "-m",
        "pip",
        "install",
        "-q",
        "--disable-pip-version-check",
        "--prefer-binary",
        "-e",
        target,
        folder=ROOT,
    )
    for stamp in stamps:
        stamp.write_text(wanted)


def main(arguments: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Holonom needs Python 3.11 or newer.")
    if arguments == ["install"]:
        install("test", "lint")
        return
    extra, commands = TASKS.get(arguments[0] if arguments else "", ("", []))
    install(extra)
    for command in commands:
        run(*command, *arguments[1:], folder=ROOT)
    if not commands:
        run("holonom", *arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
