"""Results as R's text, HTML, Markdown and LaTeX. There are no statistics here.

A result is printed in two steps:

1. Its numbers are rounded into a list of parts: lines of text and tables of text, defined in layout.py.
   fits.py does this for a fit and its summary, and tables.py for tables of coefficients and of tests.
2. The parts are rendered: as console text by layout.py, and in the other formats by markup.py.

To add an output format, define a `Format` in markup.py and a `to_...` method of `Printable` in printable.py.
Every result then has it. To add a kind of result, subclass `Result` and return its parts from `_report`.
"""
