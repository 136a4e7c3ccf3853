"""Functions that run before and after a module's `forward`, or in its backward pass."""

import weakref
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self

from minigrad.engine.errors import describe
from minigrad.engine.graph import now
from minigrad.nn.calls import note
from minigrad.nn.modules.backward_hooks import call_tapped


class Hook(NamedTuple):
    function: Callable[..., Any]
    when: Literal["before", "after", "backward"]
    with_kwargs: bool = False


class Hooks(tuple[Hook, ...]):
    """A module's hooks. A change makes a new tuple, which is how a compiled function notices it."""

    def __call__(self, module: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        for hook in (hook for hook in self if hook.when == "before"):
            if hook.with_kwargs:
                args, kwargs = hook.function(module, args, kwargs) or (args, kwargs)
            elif (changed := hook.function(module, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        if backward := [hook.function for hook in self if hook.when == "backward"]:
            return call_tapped(module, backward, lambda x: self._forward(module, x, kwargs), args)
        return self._forward(module, args, kwargs)

    def _forward(self, module: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        start, result = now(), module.forward(*args, **kwargs)
        note(result, (start, type(module), weakref.ref(module)))
        for hook in (hook for hook in self if hook.when == "after"):
            given = (args, kwargs) if hook.with_kwargs else (args,)
            if (changed := hook.function(module, *given, result)) is not None:
                result = changed
        return result


class RemovableHandle:
    """Takes a hook off again, by `remove()` or at the end of a `with` block."""

    def __init__(self, module: Any, hook: Hook) -> None:
        self.module, self.hook = module, hook

    def remove(self) -> None:
        self.module._call_hooks = Hooks(x for x in self.module._call_hooks if x is not self.hook)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


def attach(module: Any, hook: Hook, prepend: bool) -> RemovableHandle:
    if not callable(hook.function):
        raise TypeError(f"a hook must be a function, not {describe(hook.function)}")
    module._call_hooks = Hooks(
        (hook, *module._call_hooks) if prepend else (*module._call_hooks, hook)
    )
    return RemovableHandle(module, hook)
