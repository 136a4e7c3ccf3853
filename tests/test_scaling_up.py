"""The parts of docs/training.md that need a script of their own, or PyTorch."""

import re
import subprocess
import sys

import pytest
from helpers import ROOT, assert_close

BLOCKS = re.findall(
    r"^```py(?:thon)?\n(.*?)^```", (ROOT / "docs/training.md").read_text("utf-8"), re.S | re.M
)


def after_the_first_block(word):
    return BLOCKS[0] + next(block for block in BLOCKS if word in block)


SAME_AS_HERE = """
    here, _, net = trial(lr, (points, inside))
    assert abs(here - loss) < 1e-12 and mg.allclose(net(points), model(points))
"""


def test_a_sweep_on_a_local_cluster_gives_what_one_process_does(tmp_path):
    (tmp_path / "sweep.py").write_text(after_the_first_block("LocalCluster") + SAME_AS_HERE)
    command = [sys.executable, "sweep.py"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=300)
    assert "the best rate is 1.0" in printed


def test_a_model_moves_over_to_pytorch(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    exec(after_the_first_block("import torch"), names := {})
    assert_close(names["outputs"].detach().numpy(), names["model"](names["points"]), 1e-5, 1e-5)
