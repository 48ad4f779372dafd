"""Changing a formula, as R's `update` does.

>>> from lmpy.formula.terms import expand
>>> from lmpy.formula.update import updated
>>> updated(expand("y ~ a * b"), "log(.) ~ . - a:b + x").text
'log(y) ~ a + b + x'
"""

from dataclasses import replace

from lmpy.formula.algebra import is_dot, self_crossed
from lmpy.formula.syntax import Chain, spell_name, walk
from lmpy.formula.terms import (
    Terms,
    as_operand,
    expand,
    is_offset,
    refuse_strata,
    replace_dots,
    sides,
    warn_of_idle_terms,
)


def updated(old: Terms, change: str, allow_strata: bool = False) -> Terms:
    """R's `update.formula`: on each side of `change`, `.` stands for that side of the old formula."""
    left, right = sides(change)
    response = old.response.span.typed if old.response else ""
    if left is not None and not is_dot(left):
        response = replace_dots(left, as_operand(old.response) if old.response else spell_name("."))
    new = expand(f"{response} ~ {replace_dots(right, f'({old.right_side()})')}")
    if not allow_strata:
        refuse_strata(new)
    # R keeps an offset even where it is subtracted, which here would leave no way to remove one.
    operands = zip(right.operators, right.children[1:]) if isinstance(right, Chain) else ()
    removed = {n.text for operator, node in operands if operator == "-" for n in walk(node) if is_offset(n)}
    kept = tuple(offset for offset in new.offsets if offset.text not in removed)
    warn_of_idle_terms(new)
    return replace(expand(replace(new, offsets=kept).simplified()), self_crossed=self_crossed(right))
