"""Which variables and attributes a line uses. It is read from bytecode, as source may be absent."""

import dis
import functools
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

LENGTH = "len()"  # as an attribute: only the length is asked for
ANY = "*"  # as an attribute: any, as a `match` statement may ask for
BY_NAME = ("getattr", "hasattr", "setattr", "delattr")
IGNORED = ("EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL", "RESUME")


class Use(NamedTuple):
    """`config.model.width`, say. With no `variable`, the attribute is of some computed value."""

    scope: str  # "local", "global" or "import"
    variable: str | None
    attributes: list[str]
    is_read: bool = True  # and not only assigned to
    is_by_name: bool = False  # its last attribute is asked for as in hasattr(x, "k")


class Token(NamedTuple):
    kind: str  # "local", "global", "import", "attribute", "constant", "call" or "other"
    value: Any = None
    is_read: bool = True


@functools.lru_cache(maxsize=512)
def uses_by_line(code: CodeType, filename: str) -> dict[int, list[Use]]:
    """The file's name is there for the cache, which takes equal code in two files for the same."""
    lines, number = defaultdict(list), code.co_firstlineno
    for step in dis.get_instructions(code):
        number = (step.positions and step.positions.lineno) or number
        if step.is_jump_target:  # in (a if c else b).k, the attribute is not only b's
            lines[number].append(Token("other"))
        if step.opname not in IGNORED:
            lines[number] += _tokens(step)
    return {number: list(_uses(tokens)) for number, tokens in lines.items()}


def _tokens(step: dis.Instruction) -> list[Token]:
    op, value = step.opname, step.argval
    is_read = not op.startswith(("STORE", "DELETE"))
    if "_FAST" in op and isinstance(value, tuple):  # newer Pythons fuse two steps into one
        return [Token("local", value[0], is_read), Token("local", value[1], "LOAD" in op)]
    if "_FAST" in op or op.endswith(("_DEREF", "_CLOSURE")):
        return [Token("local", value, is_read)]
    if op == "IMPORT_NAME":
        return [Token("import", value)]
    if op.endswith(("_GLOBAL", "_GLOBALS", "_NAME")):
        return [Token("global", value, is_read)]
    if op in ("LOAD_SUPER_ATTR", "IMPORT_FROM", "MATCH_CLASS"):
        return [Token("other"), Token("attribute", ANY if op == "MATCH_CLASS" else value)]
    if op.endswith(("_ATTR", "_METHOD")):
        return [Token("attribute", value, is_read)]
    kind = "constant" if op in ("LOAD_CONST", "LOAD_SMALL_INT") else op.lower()
    return [Token(kind if kind in ("constant", "call") else "other", value)]


def _uses(tokens: list[Token]) -> Iterator[Use]:
    assigned, k = set(), 0
    while k < len(tokens):
        token, start = tokens[k], k
        k += 1
        if token.kind == "attribute":
            yield Use("", None, [token.value], token.is_read)
        elif token.kind == "import":
            yield Use("import", token.value, [])
        elif token.kind == "local" and token.value in assigned:
            continue  # what it holds before the line runs says nothing
        elif token.kind in ("local", "global"):
            while token.is_read and tokens[k - 1].is_read and _kinds(tokens, k, 1) == ["attribute"]:
                k += 1
            asked = _asked_of(tokens, start, k)
            names = [x.value for x in tokens[start + 1 : k]] + asked
            if token.value not in BY_NAME or not _has_a_plain_name(tokens, k):
                yield Use(token.kind, token.value, names, tokens[k - 1].is_read, bool(asked))
            if not token.is_read:
                assigned.add(token.value)


def _kinds(tokens: list[Token], start: int, count: int) -> list[str]:
    return [token.kind for token in tokens[start : start + count]]


def _asked_of(tokens: list[Token], start: int, end: int) -> list[str]:
    """What is asked of the value at tokens[start:end], if it is in len(x) or getattr(x, "k")."""
    function = tokens[start - 1] if start else Token("other")
    if function == Token("global", "len") and _kinds(tokens, end, 1) == ["call"]:
        return [LENGTH]
    if function.kind == "global" and function.value in BY_NAME and _has_a_plain_name(tokens, start):
        return [tokens[end].value]
    return []


def _has_a_plain_name(tokens: list[Token], k: int) -> bool:
    """Whether the arguments from here are `x.y, "name"`, and perhaps one constant more."""
    if _kinds(tokens, k, 1) not in (["local"], ["global"]):
        return False
    k += 1
    while _kinds(tokens, k, 1) == ["attribute"]:
        k += 1
    rest = _kinds(tokens, k, 3)
    fits = rest[:2] == ["constant", "call"] or rest == ["constant", "constant", "call"]
    return fits and isinstance(tokens[k].value, str)
