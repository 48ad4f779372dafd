"""Changing a formula, as R's `update` does.

>>> from lmpy.formula.terms import expand
>>> from lmpy.formula.update import updated
>>> updated(expand("y ~ a * b"), "log(.) ~ . - a:b + x").text
'log(y) ~ a + b + x'
>>> updated(expand("y ~ x | id"), ". ~ . + z").text, updated(expand("y ~ x | id"), ". ~ . | . + year").text
('y ~ x + z | id', 'y ~ x | id + year')
"""

from dataclasses import replace

from lmpy.formula.algebra import is_dot, self_crossed
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Chain, Node, names_in, spell_name, walk
from lmpy.formula.terms import (
    Terms,
    as_operand,
    expand,
    is_offset,
    refuse_strata,
    replace_dots,
    sides,
    split_at_bar,
    warn_of_idle_terms,
)


def updated(old: Terms, change: str, allow_strata: bool = False) -> Terms:
    """Change a formula. On each side of `change`, `.` stands for that side of the old formula.

    A dot works in the same way on each side of a bar. A change with no bar keeps the absorbed factors.
    """
    left, whole = sides(change)
    right, after_bar = split_at_bar(whole)
    absorbed = replace_dots(after_bar, f"({old.after_bar or 1})") if after_bar else old.after_bar
    response = old.response.span.typed if old.response else ""
    if left is not None and not is_dot(left):
        response = replace_dots(left, as_operand(old.response) if old.response else spell_name("."))
    # Factors that are newly absorbed span the intercept, whether or not the old formula had one.
    kept_terms = replace(old, intercept=True) if after_bar and after_bar.text not in ("0", "1", ".") else old
    formula = f"{response} ~ {replace_dots(right, f'({kept_terms.right_side()})')}"
    new = expand(f"{formula} | {absorbed}" if absorbed else formula)
    if not allow_strata:
        refuse_strata(new)
    # R keeps an offset even where it is subtracted, which here would leave no way to remove one.
    removed = _subtracted_offsets(right)
    kept = tuple(offset for offset in new.offsets if offset.text not in removed)
    warn_of_idle_terms(new)
    simplified = expand(replace(new, offsets=kept).simplified())
    return replace(simplified, self_crossed=self_crossed(right), retyped=tuple(names_in(parse(change))))


def _subtracted_offsets(right: Node) -> set[str]:
    """Return the text of each offset() that a right side subtracts."""
    if not isinstance(right, Chain):
        return set()
    subtracted = [node for operator, node in zip(right.operators, right.children[1:]) if operator == "-"]
    return {part.text for node in subtracted for part in walk(node) if is_offset(part)}
