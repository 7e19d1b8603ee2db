"""Models with known answers. Each folder's expected.toml says where its reference comes from."""

import tomllib

import numpy as np
import pytest
from mechanisms import DATA, FORMS

import holonom as hn

PROBLEMS = sorted(folder.name for folder in (DATA / "problems").iterdir())


WAYS = FORMS | {name: {"method": name} for name in ("radau", "bdf")}


@pytest.mark.parametrize("form", WAYS)
@pytest.mark.parametrize("problem", PROBLEMS)
def test_matches_its_reference(problem, form):
    if (problem, form) == ("double-four-bar", "bdf"):
        with pytest.raises(hn.SimulationError, match="singular pose"):
            hn.simulate(hn.load(problem), method=form, tol=1e-10)
        return
    folder = DATA / "problems" / problem
    tolerances = tomllib.loads((folder / "expected.toml").read_text("utf-8"))["tolerance"]
    names = (folder / "reference.csv").read_text("utf-8").splitlines()[0].split(",")
    reference = dict(zip(names, np.loadtxt(folder / "reference.csv", delimiter=",", skiprows=1).T, strict=True))
    # A problem that is also a built-in example has no model file here.
    model = hn.load(folder / "model.toml" if (folder / "model.toml").exists() else problem)
    result = hn.simulate(model, tol=1e-10, columns=list(tolerances), **WAYS[form])
    np.testing.assert_allclose(result["t"], reference["t"], atol=1e-12)
    for name, tolerance in tolerances.items():
        np.testing.assert_allclose(result[name], reference[name], rtol=0, atol=tolerance, err_msg=name)
