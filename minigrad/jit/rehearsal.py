"""Running a function under the tracer, and then putting everything back as it was."""

import contextlib
import gc
import inspect
from collections.abc import Callable
from typing import Any

from minigrad.autograd import trees
from minigrad.engine.errors import describe
from minigrad.engine.tensor import Tensor
from minigrad.engine.watching import Watched
from minigrad.jit.entry import Entry
from minigrad.jit.outside import Carried
from minigrad.jit.tracer import Tracer
from minigrad.jit.variables import Reach
from minigrad.nn.modules.module import Module


def rehearse(
    fn: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any], reach: Reach
) -> Entry:
    """If fn sets tensors on modules, start again with those as arguments: only then can their
    uses be told from those of the same tensor held elsewhere."""
    carried: Carried = {}
    while True:
        entry = Entry(Tracer())
        with contextlib.ExitStack() as discarding:
            discarding.callback(entry.tracer.outside.restore_containers)
            if not (more := _run_once(fn, args, kwargs, reach, entry, carried)):
                _refuse_leaks(entry, name)
                discarding.pop_all()
                return entry
        carried |= more


def _run_once(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    reach: Reach,
    entry: Entry,
    carried: Carried,
) -> Carried:
    """Complete the entry, or else return what must be carried before that can be done."""
    tracer, named = entry.tracer, list(reach.things.values())
    try:
        given = entry.stand_ins(args, kwargs, _argument_names(fn))
        for module, names in carried.values():
            entry.carry(module, names)
        returned = _watch(fn, given, tracer, [x for _, x in named if isinstance(x, Module)])
        if not (more := tracer.outside.more_to_carry()):
            _name_inputs(tracer, named)
            entry.conclude(returned)
        return more
    finally:
        tracer.frames.clear()
        tracer.outside.restore()


def _argument_names(fn: Callable[..., Any]) -> list[str]:
    with contextlib.suppress(TypeError, ValueError):  # not every callable has a signature
        return list(inspect.signature(fn.forward if isinstance(fn, Module) else fn).parameters)
    return []


def _watch(
    fn: Callable[..., Any],
    given: tuple[list[Any], dict[str, Any]],
    tracer: Tracer,
    modules: list[Module],
) -> Any:
    before = trees.leaves(given)
    for module in modules:
        tracer.consult(module)
    with Watched(tracer):
        returned = fn(*given[0], **given[1])
    if list(map(id, before)) != list(map(id, trees.leaves(given))):
        raise RuntimeError(
            "a compiled function cannot change a list or a dict that it is given."
            " Return the new values, or update the tensors in place"
        )
    return returned


def _name_inputs(tracer: Tracer, named: list[tuple[str, Any]]) -> None:
    cells, paths = tracer.outside.cells, dict[int, str]()
    for name, x in named + [("", held.module) for held in tracer.outside.modules.values()]:
        if isinstance(x, Module):
            for key, tensor in x._all_saved().items():
                place, _, last = key.rpartition(".")
                paths.setdefault(id(tensor), last + place if place.isdigit() else key)
        elif name:
            paths.setdefault(id(x), name)
    for known in paths.keys() & cells.keys():
        cells[known].var.name = cells[known].tensor.name or paths[known]
    tracer.name_the_rest()


def _refuse_leaks(entry: Entry, name: str) -> None:
    """A computed tensor that is still alive has been put somewhere that later calls would miss.

    So has an argument that is now in a module's list.
    """
    tracer = entry.tracer
    put = (x for held in tracer.outside.modules.values() for x in held.in_edited_containers())
    arguments = list(filter(entry.is_stand_in, put))

    def leaked() -> list[Tensor]:
        alive = (tensor for ref in tracer.born if (tensor := ref()) is not None)
        return arguments + [tensor for tensor in alive if not tracer.var(tensor).constant]

    if leaked():
        gc.collect()  # it may only be caught in a cycle
        if found := leaked():
            raise RuntimeError(
                f"{name} keeps {describe(found[0])} in a list, an object or a variable outside"
                " itself, which would happen only once. Return it, alone or in a tuple, list or"
                " dict, or update an existing tensor in place, as in `total += loss.detach()`"
            )
