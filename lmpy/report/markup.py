r"""A report as HTML, Markdown or LaTeX. Each is a `Format`. Names and levels are escaped, so they stay text.

>>> print(render([Title("Means"), Grid(["mean"], ["a_1"], [["2.5"]])], MARKDOWN))
**Means**
<BLANKLINE>
|      |   mean |
|:-----|-------:|
| a\_1 |    2.5 |
"""

import html
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Format:
    """How an output format writes tables and text. In `bold` and `paragraph`, %s stands for the text."""

    table_style: str  # One of tabulate's table formats.
    escape: Callable[[str], str]
    bold: str
    paragraph: str
    line_break: str


HTML = Format("unsafehtml", escape_html, bold="<strong>%s</strong>", paragraph="<p>%s</p>", line_break="<br>")
MARKDOWN = Format("pipe", escape_markdown, bold="**%s**", paragraph="%s", line_break="  \n")
LATEX = Format("latex_raw", escape_latex, bold=r"\textbf{%s}", paragraph=r"\noindent %s", line_break="\\\\\n")


def _table(part: Grid | Strip, form: Format) -> str:
    """Return a table or a named vector in this format. A long vector runs down the page."""
    from tabulate import tabulate  # Only exports need it.

    if isinstance(part, Strip):
        part = Grid(part.names, [""], [[value] for value in part.values])
        if len(part.header) > 6:
            part = Grid([""], part.header, [[column[0] for column in part.columns]])
    header = list(part.header)
    columns = list(part.columns)
    align = ["left" if j in part.left else "center" if part.centred else "right" for j in range(len(columns))]
    if any(part.labels):
        header = ["", *header]
        columns = [part.labels, *columns]
        align = ["left", *align]
    header, *rows = ([form.escape(cell) for cell in row] for row in (header, *zip(*columns)))
    return str(tabulate(rows, header, form.table_style, disable_numparse=True, colalign=align if rows else None))


def render(parts: Iterable[Part], form: Format, asides: bool = False, separator: str = "\n\n") -> str:
    """Return each table as a table, and each run of lines as a paragraph, which a blank line or a rule ends."""
    blocks = []
    for is_text, run in groupby(flatten(parts, asides), lambda part: isinstance(part, str) and part not in ("", "---")):
        if is_text:
            lines = ((form.bold if isinstance(line, Title) else "%s") % form.escape(str(line)) for line in run)
            blocks.append(form.paragraph % form.line_break.join(lines))
        else:
            blocks += [_table(part, form) for part in run if not isinstance(part, str)]
    return separator.join(blocks)


def to_html(parts: Iterable[Part], asides: bool = False) -> str:
    """Return the rendered parts in a <div> with its style sheet."""
    # Notebooks align cells to the right by default, and tabulate marks only those that it aligns so.
    body = re.sub("<(t[dh])>", r'<\1 style="text-align: left;">', render(parts, HTML, asides, "\n"))
    return f'<div class="lmpy tex2jax_ignore mathjax_ignore">\n{STYLE}\n{body}\n</div>'
