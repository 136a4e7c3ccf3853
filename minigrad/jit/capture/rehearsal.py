"""Running a function under the tracer, and then putting everything back as it was."""

import contextlib
import gc
import inspect
from collections.abc import Callable
from typing import Any

from minigrad.autograd import trees
from minigrad.engine.dtypes import get_default_dtype
from minigrad.engine.errors import describe
from minigrad.engine.interrupts import finish
from minigrad.engine.mode import is_grad_enabled
from minigrad.engine.state import signature
from minigrad.engine.tensor import Tensor
from minigrad.engine.watching import Watched
from minigrad.jit.capture.arguments import Arguments
from minigrad.jit.capture.launcher import Launcher, Uncompilable
from minigrad.jit.capture.results import Results
from minigrad.jit.capture.stand_ins import tensor_within
from minigrad.jit.capture.surroundings import kinds
from minigrad.jit.capture.surroundings.modules import Attributes
from minigrad.jit.capture.surroundings.reach import Carried, Surroundings
from minigrad.jit.capture.surroundings.running import Running
from minigrad.jit.capture.surroundings.watches import Entries, Log
from minigrad.jit.capture.tracer import Tracer
from minigrad.jit.capture.transfers import Transfers
from minigrad.nn.modules.module import Module

WORTH_CHECKING = 2**18  # bytes of outer arrays, beyond a few times those that are used
Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]


def rehearse(call: Call, name: str) -> "Rehearsal":
    """Start again for as long as a run shows that it was set up wrongly.

    Tensors that the function sets on modules must be taken as arguments: only then can their uses
    be told from those of the same tensor held elsewhere. And an argument that it also reaches some
    other way must be passed as itself.
    """
    carried: Carried = {}
    shared: set[int] = set()
    while (run := Rehearsal(call, name, carried, shared)).more_to_carry or run.more_shared:
        carried, shared = carried | run.more_to_carry, shared | run.more_shared
    return run


class Rehearsal:
    """One run. Afterwards `code` has the launcher's parts, unless there is `trouble`."""

    def __init__(self, call: Call, name: str, carried: Carried, shared: set[int]) -> None:
        self.name, self.tracer, self.code = name, Tracer(), Launcher()
        self.around = Surroundings(self.tracer.tensors, carried)
        self.more_to_carry: Carried = {}
        self.more_shared: set[int] = set()
        self.trouble: Uncompilable | None = None
        self._is_kept = False
        try:
            self._run(call, carried, shared)
        except Uncompilable as trouble:
            self.trouble = trouble.with_traceback(None)
        finally:
            finish(self._restore)
        if self._is_kept:
            self._refuse_leaks()
        for found in () if self._is_kept else self.tracer.tensors.inputs.values():
            if found.argument and not found.is_array:  # with other tensors, it may yet compile
                now = self.code.call(signature, found.argument)
                self.code.check(f"{now} == {self.code.bound(found.signature)}")
        for watch in self.around.watches.values():
            watch.write(self.code)

    def _run(self, call: Call, carried: Carried, shared: set[int]) -> None:
        (fn, args, kwargs), code, tracer, around = call, self.code, self.tracer, self.around
        code.check(f"recording is {is_grad_enabled()}")
        code.check(f"{code.call(get_default_dtype)} is {code.bound(get_default_dtype())}")
        arguments = Arguments(tracer.tensors, around, code, shared)
        given = arguments.all(args, kwargs, _argument_names(fn))
        for module, names in carried.values():
            around.open("", module)
            for key in filter((fields := vars(module)).__contains__, names):
                fetch = f"{code.bound(fields)}[{code.bound(key)}]"
                fields[key] = arguments.one(fields[key], fetch, key)
        around.open("", fn)
        with Watched(tracer, tracer):
            recording, returned = is_grad_enabled(), Running(around).call(fn, *given)
            if is_grad_enabled() != recording:
                raise Uncompilable("leaves recording switched on or off, with set_grad_enabled")
        if tracer.has_failed:
            raise Uncompilable("catches an error that depends on the data", lasts=False)
        self.more_to_carry = self._newly_set(is_first=not carried)
        self.more_shared = arguments.also_reached()
        if self.more_to_carry or self.more_shared:
            return
        arguments.refuse_edits()
        self._refuse_effects()
        self._refuse_slow_checks()
        self._name_inputs()
        results = Results(tracer.tensors, code, self._is_shared)
        for attributes in around.modules.values():
            attributes.write_stores(code, results)
        for optimizer in tracer.optimizers.values():
            optimizer.write(code)
        code.returned = results.exported(returned)
        Transfers(tracer, around, code, results).write()
        results.connect()
        arguments.check_identities()
        self._is_kept = True

    def _is_shared(self, x: Any) -> bool:
        return self.around.is_old(x) or kinds.is_a(x, kinds.IMMUTABLE)

    def _newly_set(self, is_first: bool) -> Carried:
        """The modules with attributes newly seen to be given tensors, as by `self.h = h + x`."""
        more = {}
        for key, found in self.around.modules.items():
            names = [x for x in found.changed() if x not in found.key and found.can_carry(x)]
            # Code that invents a name on each run would otherwise be rehearsed for ever.
            if names := [name for name in names if is_first or name in found.before]:
                more[key] = found.owner, [*found.key, *names]
        return more

    def _refuse_effects(self) -> None:
        """A change to a Python value would not be made again by later calls."""
        watches = [x for x in self.around.watches.values() if not isinstance(x, Attributes)]
        changed = [watch for watch in watches if not watch.holds()]
        if any(map(self.around.is_anothers_doing, changed)):
            raise Uncompilable("uses a value that changed while it was traced", False, lasts=False)
        for watch in changed:
            added = watch.owner[watch.before :] if isinstance(watch, Log) else watch.now()
            for x in map(tensor_within, trees.leaves(added)):
                if isinstance(x, Tensor) and not self.around.is_old(x) and self._varies(x):
                    raise self._leak(x)
        read = {id(watch.owner) for watch in watches if not isinstance(watch, Log)}
        for watch in (watch for watch in changed if id(watch.owner) in read):
            raise Uncompilable(f"changes {watch.name}, which happens only when its Python runs")

    def _refuse_slow_checks(self) -> None:
        arrays = [x for x in self.around.watches.values() if isinstance(x, Entries)]
        used = sum(x.size for line in self.tracer.simplifier.lines for x in line.inputs)
        if sum(len(x.before) for x in arrays) > WORTH_CHECKING + 32 * used:
            name = max(arrays, key=lambda x: len(x.before)).name
            raise Uncompilable(f"uses a small part of {name}, a large array; make it a tensor")

    def _restore(self) -> None:
        self.tracer.restore()
        for watch in reversed(self.around.watches.values()):
            stays = (
                isinstance(watch, Log) if self._is_kept else self.around.is_anothers_doing(watch)
            )
            if not stays and not watch.holds():
                watch.restore()
        self.around.let_go()

    def _name_inputs(self) -> None:
        inputs, paths = self.tracer.tensors.inputs, dict[int, str]()
        for _, x in self.around.seen.values():
            if kinds.is_a(x, Module):
                for key, tensor in Module._all_saved(x).items():
                    place, _, last = key.rpartition(".")
                    paths.setdefault(id(tensor), last + place if place.isdigit() else key)
        for name, x in self.around.seen.values():
            paths.setdefault(id(x), name)
        for known in paths.keys() & inputs.keys():
            inputs[known].var.name = inputs[known].tensor.name or paths[known]
        self.tracer.name_the_rest()

    def _varies(self, tensor: Tensor) -> bool:
        return self.tracer.var(tensor).varies

    def _refuse_leaks(self) -> None:
        """A computed tensor that is still alive has been put where later calls would miss it."""

        def leaked() -> list[Tensor]:
            return [x for ref in self.tracer.born if (x := ref()) is not None and self._varies(x)]

        if leaked():
            gc.collect()  # it may only be caught in a cycle
            if found := leaked():
                raise self._leak(found[0])

    def _leak(self, tensor: Tensor) -> RuntimeError:
        return RuntimeError(
            f"{self.name} keeps {describe(tensor)} in a list, an object or a variable outside"
            " itself, which would happen only once. Return it, alone or in a tuple, list or"
            " dict, or update an existing tensor in place, as in `total += loss.detach()`"
        )


def _argument_names(fn: Callable[..., Any]) -> list[str]:
    with contextlib.suppress(TypeError, ValueError):  # not every callable has a signature
        return list(inspect.signature(fn.forward if isinstance(fn, Module) else fn).parameters)
    return []
