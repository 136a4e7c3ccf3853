"""Running a function under the tracer, and then putting everything back as it was."""

import contextlib
import gc
import inspect
from collections.abc import Callable
from typing import Any

from minigrad.autograd import trees
from minigrad.engine.dtypes import get_default_dtype
from minigrad.engine.errors import describe
from minigrad.engine.mode import is_grad_enabled
from minigrad.engine.tensor import Tensor
from minigrad.engine.watching import Watched
from minigrad.jit.capture.arguments import Arguments
from minigrad.jit.capture.launcher import Launcher
from minigrad.jit.capture.modules import Carried
from minigrad.jit.capture.results import Results
from minigrad.jit.capture.stand_ins import tensor_within
from minigrad.jit.capture.tracer import Tracer
from minigrad.jit.capture.transfers import Transfers
from minigrad.jit.capture.variables import Surroundings
from minigrad.nn.modules.module import Module

Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]


def rehearse(call: Call, name: str, around: Surroundings) -> tuple[Tracer, Launcher]:
    """If the function sets tensors on modules, start again with those as arguments: only then can
    their uses be told from those of the same tensor held elsewhere."""
    carried: Carried = {}
    while True:
        tracer, code = Tracer(), Launcher()
        with contextlib.ExitStack() as discarding:
            discarding.callback(tracer.modules.restore_containers)
            try:
                more = _run_once(call, list(around.things.values()), tracer, code, carried)
            finally:
                tracer.restore()
            if not more:
                _refuse_leaks(tracer, name)
                discarding.pop_all()
                return tracer, code
        carried |= more


def _run_once(
    call: Call, named: list[tuple[str, Any]], tracer: Tracer, code: Launcher, carried: Carried
) -> Carried:
    """Write the launcher, or else return what must be carried before that can be done."""
    (fn, args, kwargs), arguments = call, Arguments(tracer.tensors, code)
    code.check(f"recording is {is_grad_enabled()}")
    code.check(f"{code.call(get_default_dtype)} is {code.bound(get_default_dtype())}")
    given = arguments.all(args, kwargs, _argument_names(fn))
    for module in [x for _, x in named if isinstance(x, Module)]:
        tracer.uses(module)
    for module, names in carried.values():
        tracer.uses(module)
        tracer.modules.inputs[id(module)].carried, fields = names, vars(module)
        for key in filter(fields.__contains__, names):
            fetch = f"{code.bound(fields)}.get({code.bound(key)})"
            fields[key] = arguments.one(fields[key], fetch, key)
    before = trees.leaves(given)
    with Watched(tracer, tracer):
        returned = fn(*given[0], **given[1])
    if list(map(id, before)) != list(map(id, trees.leaves(given))):
        raise RuntimeError(
            "a compiled function cannot change a list or a dict that it is given."
            " Return the new values, or update the tensors in place"
        )
    if more := tracer.modules.more_to_carry():
        return more
    _name_inputs(tracer, named)
    results = Results(tracer.tensors, code)
    for found in tracer.modules.inputs.values():
        found.write(code, results)
    for optimizer in tracer.optimizers.values():
        optimizer.write(code)
    code.returned = results.exported(returned)
    Transfers(tracer, code, results).write()
    results.connect()
    return {}


def _argument_names(fn: Callable[..., Any]) -> list[str]:
    with contextlib.suppress(TypeError, ValueError):  # not every callable has a signature
        return list(inspect.signature(fn.forward if isinstance(fn, Module) else fn).parameters)
    return []


def _name_inputs(tracer: Tracer, named: list[tuple[str, Any]]) -> None:
    inputs, paths = tracer.tensors.inputs, dict[int, str]()
    for name, x in named + [("", found.module) for found in tracer.modules.inputs.values()]:
        if isinstance(x, Module):
            for key, tensor in x._all_saved().items():
                place, _, last = key.rpartition(".")
                paths.setdefault(id(tensor), last + place if place.isdigit() else key)
        elif name:
            paths.setdefault(id(x), name)
    for known in paths.keys() & inputs.keys():
        inputs[known].var.name = inputs[known].tensor.name or paths[known]
    tracer.name_the_rest()


def _refuse_leaks(tracer: Tracer, name: str) -> None:
    """A computed tensor that is still alive has been put somewhere that later calls would miss.

    So has an argument that is now in a module's list.
    """
    put = {id(tensor_within(x)) for x in tracer.modules.in_edited_containers()}
    arguments = [x.tensor for key, x in tracer.tensors.inputs.items() if x.argument and key in put]

    def leaked() -> list[Tensor]:
        alive = (tensor for ref in tracer.born if (tensor := ref()) is not None)
        return arguments + [tensor for tensor in alive if tracer.var(tensor).varies]

    if leaked():
        gc.collect()  # it may only be caught in a cycle
        if found := leaked():
            raise RuntimeError(
                f"{name} keeps {describe(found[0])} in a list, an object or a variable outside"
                " itself, which would happen only once. Return it, alone or in a tuple, list or"
                " dict, or update an existing tensor in place, as in `total += loss.detach()`"
            )
