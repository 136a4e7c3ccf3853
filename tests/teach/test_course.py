import runpy

import jupytext
import nbclient
import numpy as np
import pytest
from helpers import ROOT, assert_close

COURSE = ROOT / "examples" / "course"
LESSONS = sorted(path.stem for path in COURSE.glob("[0-9]*.py"))


@pytest.mark.parametrize("lesson", LESSONS)
def test_each_exercise_starts_wrong_and_its_solution_is_right(lesson, run):
    found, solutions = run(f"course/{lesson}"), runpy.run_path(str(COURSE / "solutions.py"))
    for k in (1, 2):
        mark = found[f"mark_{k}"]
        start = mark(found[f"answer_{k}"])
        assert start.verdict == "mismatch"
        assert start.mistake != "unknown" or start.culprit == "autodiff"
        assert mark(solutions[f"lesson_{lesson[0]}_answer_{k}"])


def test_the_order_matters(run):
    found = run("course/2_shared_values")
    assert_close(found["backward"]("Lbah"), found["x"].grad)
    assert found["backward"]("Lahb") < 0.9 * found["x"].grad


def test_vanishing_gradients(run):
    found = run("course/7_vanishing_gradients")
    flows = [found[name].flow() for name in ("sigmoids", "balanced", "too_large")]
    vanishing, balanced, exploding = (steps[-1].size / steps[2].size for steps in flows)
    assert vanishing < 1e-5 and 0.1 < balanced < 10 and exploding > 1e3


def test_neuron(run):
    found = run("course/3_neuron")
    assert_close(found["w"].grad, np.array([1, 2, 3]) * -0.354343693774, rtol=1e-11)
    assert_close(found["q_red"], 0.2, rtol=1e-6)


def test_why_cross_entropy(run):
    steps = run("course/4_softmax_and_cross_entropy")["steps_needed"]
    assert 0 < 20 * steps["cross-entropy"] < steps["squared error"]


def test_weather(run):
    found = run("course/5_entropy_and_likelihood")
    assert_close(found["forecasts"], found["counts"] / found["lengths"][:, None], atol=5e-3)
    assert_close(found["scores"][-1], 0.886941378501, atol=5e-3)


def test_debug_a_derivation(run):
    mistakes = [report.mistake for report in run("course/6_matrices_and_broadcasting")["reports"]]
    assert mistakes == ["transpose", "scale", "missing-factor", "missing-path", None]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
def test_a_lesson_runs_in_a_jupyter_kernel(tmp_path):
    notebook = jupytext.read(COURSE / "3_neuron.py")
    resources = {"metadata": {"path": str(tmp_path)}}
    nbclient.NotebookClient(notebook, kernel_name="python3", resources=resources).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("mg-canvas" in output.get("data", {}).get("text/html", "") for output in outputs)
    assert any("x_i(q − p)" in output.get("text", "") for output in outputs)
