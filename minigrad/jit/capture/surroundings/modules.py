"""A module in a trace. All of its attributes are watched, and it may keep tensors in some."""

from collections.abc import Collection
from typing import Any

from minigrad.autograd import trees
from minigrad.engine.tensor import Tensor
from minigrad.jit.capture.launcher import Launcher
from minigrad.jit.capture.results import Results
from minigrad.jit.capture.stand_ins import tensor_within
from minigrad.jit.capture.surroundings.watches import UNSET, Watch, check_same, same
from minigrad.nn.modules.module import Module, Parameter


class Attributes(Watch):
    """`key` lists those that are carried: each call reads them as arguments, and then sets them."""

    key: Collection[str]

    def now(self) -> dict[str, Any]:
        return dict(vars(self.owner))

    def changed(self) -> list[str]:
        after, before = vars(self.owner), self.before
        names = [name for name in before | after if name != "_has_warned"]  # our own note
        return [x for x in names if not same(after.get(x, UNSET), before.get(x, UNSET))]

    def holds(self) -> bool:
        return not self.changed()

    def restore(self) -> None:
        fields = vars(self.owner)
        fields.update(self.before)  # not clear() first: another thread may be using the module
        for name in fields.keys() - self.before.keys():
            del fields[name]
        if list(fields) != list(self.before):
            fields.update({name: fields.pop(name) for name in self.before})

    def can_carry(self, name: str) -> bool:
        """Whether it now holds only tensors or None, and has not replaced a part of the model."""
        old, new = trees.leaves(self.before.get(name)), vars(self.owner).get(name, UNSET)
        return not any(isinstance(x, Module | Parameter) for x in old) and all(
            isinstance(tensor_within(x), Tensor) and not isinstance(x, Parameter)
            for x in trees.leaves(new)
        )

    def write(self, code: Launcher) -> None:
        fields = code.bound(vars(self.owner))
        if sum(isinstance(x, Module) for x in self.before.values()) > 1:  # their order matters
            code.check(f"[*{fields}] == {code.bound(list(self.before))}")
        else:
            code.check(f"len({fields}) == {len(self.before)}")
        for name, value in self.before.items():
            if name not in self.key:
                check_same(code, f"{fields}[{code.bound(name)}]", value)

    def write_stores(self, code: Launcher, results: Results) -> None:
        for name in self.changed():
            if name != "training" and not (name in self.key and self.can_carry(name)):
                raise RuntimeError(
                    f"setting {type(self.owner).__name__}.{name} would happen only once in a"
                    " compiled function. Set it outside, or keep it in a tensor"
                )
            value = results.exported(vars(self.owner)[name], keep_arrays=True)
            parts = code.bound(self.owner), code.bound(name), value
            code.late_stores.append(code.call(Module.__setattr__, *parts))
