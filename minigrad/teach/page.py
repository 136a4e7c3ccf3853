"""The page that steps through a graph. Its steps are written here; page.js only shows them."""

import html
from collections.abc import Sequence

from minigrad.notation.figures import visible
from minigrad.notation.printing import text
from minigrad.teach.picture import Picture, asset
from minigrad.teach.slides import Line, Slide
from minigrad.teach.writing import sides


def widget(picture: Picture, forward: Sequence[Slide], backward: Sequence[Slide]) -> str:
    """It has no ids, and styles only its own classes, so that a page can hold several."""
    steps = [_step(step, "forward", picture) for step in forward]
    steps += [_step(step, "backward", picture) for step in backward]
    return f"""<div class="minigrad" tabindex="0" data-lm-suppress-shortcuts="true">
<style>{asset("graph.css")}{asset("page.css")}</style>
<div class="mg-canvas">{picture.svg(styled=False)}</div>
<div class="mg-panel">
<div class="mg-controls">
<button data-go="first" aria-label="First step" title="First step (Home)">|←</button>
<button data-go="back" aria-label="Previous step" title="Previous step (←)">←</button>
<button data-go="next" aria-label="Next step" title="Next step (→)">→</button>
<button data-go="last" aria-label="Last step" title="Last step (End)">→|</button>
<span class="mg-count"></span>
<button data-go="theme" aria-label="Light or dark" title="Light or dark">◐</button>
</div>
<div class="mg-steps" aria-live="polite">{"".join(steps)}</div>
<div class="mg-key">Each box shows its <span class="mg-value">value</span> and
<span class="mg-grad">∂ the gradient of {html.escape(picture.loss)}</span>.
Step with the arrow keys, or click a box.</div>
</div>
<script>{asset("page.js")}</script>
</div>"""


def document(body: str, title: str) -> str:
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Backpropagation of {html.escape(title)}</title>
</head>
<body class="minigrad-page">
{body}
</body>
</html>
"""


def _step(step: Slide, phase: str, picture: Picture) -> str:
    box = picture.numbers[step.box] if step.box else ""
    edges = " ".join(f"{picture.numbers[value]}.{i}" for value, i in step.edges[:1000])
    title = step.title if isinstance(step.title, str) else " = ".join(map(text, step.title))
    parts = [f'<div class="mg-heading">{html.escape(visible(title))}</div>' if title else ""]
    parts += map(_line, step.lines)
    if step.anomaly:
        parts.append(f'<div class="mg-warning">Anomaly: {html.escape(step.anomaly)}</div>')
    return (
        f'<div class="mg-step" hidden data-phase="{phase}" data-box="{box}" data-edges="{edges}"'
        f"{' data-completes' if step.completes else ''}>{''.join(parts)}</div>\n"
    )


def _line(line: Line) -> str:
    if isinstance(line, str):
        return f'<div class="mg-note">{html.escape(visible(line))}</div>'
    first, *rest = (html.escape(text(part)) for part in sides(line))
    equal = "".join(f"<span>=</span><span>{part}</span>" for part in rest)
    long = " mg-long" if len(rest) > 2 else ""
    return f'<div class="mg-equation{long}"><span>{first}</span>{equal}</div>'
