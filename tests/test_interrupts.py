"""Wherever Ctrl-C strikes, a job is done wholly or not at all, and the modes are as they were."""

import contextlib
import itertools
import linecache
import sys
from pathlib import Path

import pytest
from helpers import leaf

import minigrad as mg
from minigrad import nn

PACKAGE = (str(Path(mg.__file__).parent), "<compiled")


def is_interrupted(job, at):
    """Run the job, with Ctrl-C at its `at`-th call, line or return within minigrad."""
    steps, before = itertools.count(), sys.gettrace()

    def strike(frame, event, _):
        is_a_generator = frame.f_code.co_name == "<genexpr>"  # which ignores it while closing
        if frame.f_code.co_filename.startswith(PACKAGE) and not is_a_generator:
            # Python never delivers a signal between the end of a `with` and its __exit__.
            text = linecache.getline(frame.f_code.co_filename, frame.f_lineno).lstrip()
            if not text.startswith("with ") and next(steps) == at:
                raise KeyboardInterrupt
            return strike

    try:
        sys.settrace(strike)
        job()
    except KeyboardInterrupt as error:
        sys.settrace(before)
        return error  # a notebook keeps it, with all its frames
    sys.settrace(before)


def stepping(model, optimizer):
    model(mg.ones(2)).backward()
    return optimizer.step


def compiled_stepping(model, optimizer):
    step = mg.compile(stepping(model, optimizer))
    step()
    return step


def adding_gradients(model, optimizer):
    model(mg.ones(2)).backward()
    return model(mg.ones(2)).backward


def loading(model, optimizer):
    state = {key: x + 1 for key, x in model.state_dict().items()}
    return lambda: model.load_state_dict(state)


@pytest.mark.filterwarnings("ignore:.*zero_grad")
@pytest.mark.parametrize("prepare", [stepping, compiled_stepping, adding_gradients, loading])
def test_all_parameters_change_or_none(prepare):
    def scene():
        mg.manual_seed(0)
        model = nn.Linear(2, 1)
        optimizer = mg.optim.Adam(model.parameters(), 0.1)

        def state():
            return repr(([(p, p.grad) for p in model.parameters()], optimizer.state_dict()))

        return prepare(model, optimizer), state

    job, state = scene()
    none_and_all = [state(), (job(), state())[1]]
    for at in itertools.count():
        job, state = scene()
        error = is_interrupted(job, at)
        assert state() in none_and_all, at
        if not error:
            break
    assert at > 10


def within_a_block():
    with mg.no_grad():
        leaf(1.0) * 2


@pytest.mark.parametrize(
    "job",
    [
        within_a_block,
        mg.no_grad(lambda: None),
        mg.autograd.detect_anomaly()(lambda: None),
        lambda: mg.grad(mg.sin)(1.0),
    ],
)
def test_the_modes_are_put_back(job):
    for at in itertools.count():
        error = is_interrupted(job, at)
        assert mg.is_grad_enabled() and (f := mg.compile(mg.sin))(mg.ones(1)) and f.last_call[0], at
        if not error:
            break
    assert at > 5


def test_a_block_can_still_be_entered_and_left_by_hand():
    block = mg.no_grad()
    block.__enter__()
    assert hasattr(block, "__exit__") and not mg.is_grad_enabled()
    block.__exit__(None, None, None)
    with contextlib.ExitStack() as stack:
        assert mg.is_grad_enabled()
        stack.enter_context(block)
        assert not mg.is_grad_enabled()
    assert mg.is_grad_enabled()
