"""Users' names and words in LaTeX, using only what both amsmath and MathJax know."""

import itertools
import re
import unicodedata

from minigrad.notation.figures import visible

SUBSCRIPTS = "₀₁₂₃₄₅₆₇₈₉"
# Characters that LaTeX would obey, or that its text fonts lack, as harmless maths.
SYMBOLS = {
    **{c: "\\" + c for c in "#$%&_{}"},
    **{c: f"{{{c}}}" for c in "<>|"},
    **{c: f"{{}}_{i}" for i, c in enumerate(SUBSCRIPTS)},
    **{
        c: "\\" + unicodedata.name(c).split()[-1].lower().replace("lamda", "lambda") + " "
        for c in "αβγδεζηθικλμνξπρστυφχψω"
    },
    **{
        c: "\\" + unicodedata.name(c).split()[-1].title().replace("Lamda", "Lambda") + " "
        for c in "ΓΔΘΛΞΠΣΥΦΨΩ"
    },
    # LaTeX has no commands for the Greek letters that look like Latin ones.
    **{c: rf"\mathrm{{{x}}}" for c, x in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)},
    "ϵ": r"\epsilon ", "ϑ": r"\vartheta ", "ϕ": r"\phi ", "ϱ": r"\varrho ", "ς": r"\varsigma ",
    "ℓ": r"\ell ", "′": "{}'", "″": "{}''", "∇": r"\nabla ", "∆": r"\Delta ", "∞": r"\infty ",
    "\\": r"\backslash ", "^": r"\hat{\ }", "~": r"{\sim}", "−": "{-}", "×": r"{\times}",
    "·": r"{\cdot}", "∂": r"\partial ", "²": "{}^2", "³": "{}^3", "…": r"\dots ",
    "ᵀ": r"{}^\top ", "⟨": r"\langle ", "⟩": r"\rangle ", "≤": r"\le ", "≥": r"\ge ",
    "⊙": r"\odot ", "∗": r"\ast ", "⋆": r"\star ", "√": r"\surd ", "→": r"\to ",
}  # fmt: skip


def escaped(words: str, maths: bool = True) -> str:
    """The words as they stand, for use within maths, or else within a paragraph."""
    parts = []
    for special, run in itertools.groupby(visible(words), SYMBOLS.__contains__):
        chunk = "".join(SYMBOLS.get(c, c) for c in run)
        plain, symbolic = (rf"\text{{{chunk}}}", chunk) if maths else (chunk, f"${chunk}$")
        parts.append(symbolic if special else plain)
    return "".join(parts)


def typeset_name(name: str) -> str:
    letter = re.fullmatch(rf"([A-Za-z])([0-9]*|[{SUBSCRIPTS}]*)", name)
    if not letter:
        return f"{{{escaped(name)}}}"
    digits = unicodedata.normalize("NFKC", letter[2])
    return f"{{{letter[1]}_{{{digits}}}}}" if digits else name
