"""A report as HTML, Markdown or LaTeX, through tabulate. Every name and level is escaped, and stays text."""

import html
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from lmpy.report import latex
from lmpy.report.layout import Grid, Part, Strip, Title, flatten

# No colours but the inherited one and a translucent grey, so that it reads in light and dark themes.
STYLE = """<style>
.lmpy { overflow-x: auto; }
.lmpy p { margin: 0.5em 0; }
.lmpy table { border-collapse: collapse; margin: 0.25em 0 0.75em; color: inherit; width: auto;
  font-variant-numeric: tabular-nums; }
.lmpy th, .lmpy td { padding: 0.2em 0.7em; white-space: nowrap; border: none; }
.lmpy thead, .lmpy tbody { border-bottom: 1px solid rgba(128, 128, 128, 0.6); }
</style>"""


def _one_line(text: str) -> str:
    return " ".join(text.split())


def escape_html(text: str) -> str:
    # A notebook's MathJax reads $...$ even in escaped text, but not across elements.
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(_one_line(text)))


def escape_markdown(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|$~#^@]|-(?=-)", r"\\\g<0>", html.escape(_one_line(text), quote=False))
    # In a:b:c, the :b: would be an emoji.
    text = " ".join(word.replace(":", r"\:") if word.count(":") > 1 else word for word in text.split())
    # At the start of a line, these would begin a list or underline a heading.
    return re.sub(r"^(\d+(?=[.)])|(?=[-+:=]))(=|.(?= |$))", r"\1\\\2", text)


def escape_latex(text: str) -> str:
    return latex.escape(_one_line(text))


def _table(part: Grid | Strip, style: str, escape: Callable[[str], str]) -> str:
    from tabulate import tabulate  # Only exports need it.

    if isinstance(part, Strip):
        part = Grid(part.names, [""], [[value] for value in part.values])
        if len(part.header) > 6:
            part = Grid([""], part.header, [[column[0] for column in part.columns]])
    header, columns = list(part.header), list(part.columns)
    align = ["left" if j in part.left else "center" if part.centred else "right" for j in range(len(columns))]
    if any(part.labels):
        header, columns, align = ["", *header], [part.labels, *columns], ["left", *align]
    rows = [[escape(cell) for cell in row] for row in zip(*columns)]
    return str(
        tabulate(rows, list(map(escape, header)), style, disable_numparse=True, colalign=align if rows else None)
    )


def _blocks(parts: Iterable[Part], asides: bool) -> Iterator[Grid | Strip | list[str]]:
    """Tables, and the runs of lines between them."""
    for is_line, run in groupby(flatten(parts, asides), lambda part: isinstance(part, str) and part not in ("", "---")):
        if is_line:
            yield [part for part in run if isinstance(part, str)]
        else:
            yield from (part for part in run if not isinstance(part, str))


def _render(
    parts: Iterable[Part],
    asides: bool,
    style: str,
    escape: Callable[[str], str],
    bold: str,
    paragraph: str,
    line_break: str,
) -> list[str]:
    def line(text: str) -> str:
        return bold % escape(text) if isinstance(text, Title) else escape(text)

    return [
        paragraph % line_break.join(map(line, block)) if isinstance(block, list) else _table(block, style, escape)
        for block in _blocks(parts, asides)
    ]


def to_html(parts: Iterable[Part], asides: bool = False) -> str:
    blocks = _render(parts, asides, "unsafehtml", escape_html, "<strong>%s</strong>", "<p>%s</p>", "<br>")
    # Notebooks align cells to the right by default, and tabulate marks only those that it aligns so.
    body = re.sub("<(t[dh])>", r'<\1 style="text-align: left;">', "\n".join(blocks))
    return f'<div class="lmpy tex2jax_ignore mathjax_ignore">\n{STYLE}\n{body}\n</div>'


def to_markdown(parts: Iterable[Part]) -> str:
    return "\n\n".join(_render(parts, False, "pipe", escape_markdown, "**%s**", "%s", "  \n"))


def to_latex(parts: Iterable[Part]) -> str:
    return "\n\n".join(_render(parts, False, "latex_raw", escape_latex, r"\textbf{%s}", r"\noindent %s", "\\\\\n"))
