"""Models with known answers. Each folder's expected.toml says where its reference comes from."""

import tomllib

import numpy as np
import pytest
from mechanisms import DATA, FORMS

import holonom as hn

PROBLEMS = sorted(folder.name for folder in (DATA / "problems").iterdir())
WITH_CONTACT = sorted(folder.name for folder in (DATA / "contact-problems").iterdir())


WAYS = FORMS | {name: {"method": name} for name in ("radau", "bdf")}


@pytest.mark.parametrize("form", WAYS)
@pytest.mark.parametrize("problem", PROBLEMS)
def test_matches_its_reference(problem, form):
    if (problem, form) == ("double-four-bar", "bdf"):
        with pytest.raises(hn.SimulationError, match="singular pose"):
            hn.simulate(hn.load(problem), method=form, tol=1e-10)
        return
    assert misses(DATA / "problems" / problem, "tolerance", tol=1e-10, **WAYS[form]) == {}


def misses(folder, table, **settings):
    """For each column that is outside its tolerance, by what factor."""
    tolerances = tomllib.loads((folder / "expected.toml").read_text("utf-8"))[table]
    names = (folder / "reference.csv").read_text("utf-8").splitlines()[0].split(",")
    reference = dict(zip(names, np.loadtxt(folder / "reference.csv", delimiter=",", skiprows=1).T, strict=True))
    # A problem that is also a built-in example has no model file here.
    model = hn.load(folder / "model.toml" if (folder / "model.toml").exists() else folder.name)
    result = hn.simulate(model, columns=list(tolerances), **settings)
    # A reference leaves out the rows that fall on an impact.
    rows = np.searchsorted(result["t"], reference["t"] - 1e-9)
    np.testing.assert_allclose(result["t"][rows], reference["t"], atol=1e-12)
    errors = {name: np.abs(result[name][rows] - reference[name]).max() for name in tolerances}
    return {name: error / tolerances[name] for name, error in errors.items() if not error <= tolerances[name]}


@pytest.mark.parametrize("method", ["auto", "event-driven"])
@pytest.mark.parametrize("problem", WITH_CONTACT)
def test_contact_by_events(problem, method):
    assert misses(DATA / "contact-problems" / problem, "tolerance", tol=1e-10, method=method) == {}


@pytest.mark.filterwarnings("ignore:.*energy balance")
@pytest.mark.parametrize("method", ["moreau-jean", "anitescu-potra", "stewart-trinkle"])
@pytest.mark.parametrize("problem", WITH_CONTACT)
def test_contact_by_time_stepping(problem, method):
    def run(**options):
        return misses(
            DATA / "contact-problems" / problem, "stepping_tolerance", dt=1e-4, method=method, options=options
        )

    if method == "stewart-trinkle" and problem in (
        "bouncing-ball",
        "hinge-limit",
        "oblique-spheres",
        "spring-with-stops",
    ):
        with pytest.raises(hn.InputError, match=r"restitution.*anitescu-potra"):
            run()
    elif method != "moreau-jean" and problem in ("block-slides", "bowling-ball"):
        column = "block.x" if problem == "block-slides" else "ball.x"
        coarse, fine = (run(facets=facets).get(column, 0) for facets in (6, 24))
        assert fine < coarse / 2
    else:
        assert run() == {}
