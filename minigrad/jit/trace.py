"""One kind of call, compiled: from its rehearsal to the code that runs it."""

import functools
from typing import Any

from minigrad.engine.backward import adding_to_grads
from minigrad.jit.capture.launcher import Launch
from minigrad.jit.capture.rehearsal import Call, rehearse
from minigrad.jit.numpy_backend.source import Source
from minigrad.jit.passes import without_dead_work
from minigrad.jit.program import Program


class Trace:
    """`launch` runs a call that is like the traced one. If there is `trouble`, it raises that."""

    launch: Launch

    def __init__(self, call: Call, name: str) -> None:
        rehearsal = rehearse(call, name)
        tracer, code, self.trouble = rehearsal.tracer, rehearsal.code, rehearsal.trouble
        self.watches = list(rehearsal.around.watches.values())
        self.modules = [module.owner for module in rehearsal.around.modules.values()]
        self.optimizers = [found.optimizer for found in tracer.optimizers.values()]
        self.streams = list(tracer.streams)
        outer = (x for x in tracer.tensors.inputs.values() if not x.argument and not x.grad_of)
        self.tensors = [(x.var.name or "a tensor", x.tensor) for x in outer]
        self.source, self.writes = "", bool(code.stores or code.late_stores)
        if self.trouble:
            self.launch = code.build_refusal(self.trouble)
            return
        inputs = sorted(code.inputs, key=lambda var: var.dtype is None)  # arrays first
        program = Program(name, inputs, tracer.simplifier.lines, list(code.results))
        program = without_dead_work(program)
        source = Source(program)
        self.source = source.text
        self.launch = code.build(source.function, program.inputs, tracer.streams)
        if any(x.grad_use == "read" for x in tracer.tensors.inputs.values()):
            self.launch = functools.partial(_while_adding_to_grads, self.launch)


def _while_adding_to_grads(launch: Launch, *call: Any) -> Any:
    with adding_to_grads:
        return launch(*call)
