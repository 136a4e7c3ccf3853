import runpy

import numpy as np
import pytest
from helpers import ROOT, assert_close


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run an example as a script, and return its variables."""
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.chdir(tmp_path)

    def run(name):
        found = runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        if "plt" in found:
            found["plt"].close("all")
            assert list(tmp_path.glob("*.png"))
        return found

    return run


def test_neuron(run):
    found = run("neuron")
    assert_close(found["w"].grad, np.array([1, 2, 3]) * -0.354343693774, rtol=1e-11)
    assert_close(found["q_red"], 0.2, rtol=1e-6)


def test_why_cross_entropy(run):
    steps = run("why_cross_entropy")["steps_needed"]
    assert 0 < 20 * steps["cross-entropy"] < steps["squared error"]


def test_weather(run):
    found = run("weather")
    assert_close(found["forecasts"], found["counts"] / found["lengths"][:, None], atol=5e-3)
    assert_close(found["scores"][-1], 0.886941378501, atol=5e-3)


def test_regression_reaches_scikit_learns_optimum(run):
    found = run("regression")
    for accuracy, weights, peer_weights in (found["cancer"], found["digits"]):
        assert accuracy > 0.95
        assert_close(weights, peer_weights, atol=1e-5)


def test_debug_a_derivation(run):
    mistakes = [report.mistake for report in run("debug_a_derivation")["reports"]]
    assert mistakes == ["transpose", "scale", "missing-factor", "missing-path", None]


def test_scipy_optimize(run):
    found = run("scipy_optimize")
    for result in found["results"].values():
        assert_close(result.x, found["peer"].coef_[0], atol=1e-5)
