"""Whole programs that were written for PyTorch, with no sight of minigrad, run as they are."""

import json
import re
import subprocess
import sys

import pytest
import same_draws


def numbers(lines):
    """They are printed to six decimals, and rounding may change the last."""
    return [float(x) for x in re.findall(r"-?\d+\.\d+(?:e[-+]\d+)?", " ".join(lines))]


def test_each_script_prints_pytorchs_losses():
    pytest.importorskip("torch")
    ours, theirs = (
        json.loads(subprocess.check_output([sys.executable, same_draws.__file__, library]))
        for library in ("minigrad", "torch")
    )
    assert len(theirs) == len(same_draws.SCRIPTS) - 1
    for name, lines in theirs.items():
        assert len(lines) >= 5
        assert numbers(ours[name]) == pytest.approx(numbers(lines), abs=1.1e-6), name


@pytest.mark.parametrize("script", same_draws.SCRIPTS, ids=lambda script: script.stem)
def test_it_runs_unedited_or_is_told_what_stays_out(script, tmp_path):
    command = [sys.executable, "-m", "minigrad", "run", str(script)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    if script.stem == same_draws.NEEDS_SPARSE:
        assert done.returncode == 1 and "no sparse tensors: use a dense one" in done.stderr
    else:
        assert done.returncode == 0, done.stderr
        assert not re.search(r"\bnan\b", done.stdout + done.stderr)
