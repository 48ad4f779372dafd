"""What of a design is saved: all that new rows need, and nothing that has a value for each fitted row."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from lmpy.columns.values import Factor, Value
from lmpy.design.data_summary import source_columns
from lmpy.design.design import Design
from lmpy.design.learning import template_of
from lmpy.design.newdata import nodes_to_predict
from lmpy.design.specification import ARRAY_OPTIONS, WAYS
from lmpy.errors import LmpyError
from lmpy.fit.fit import Fit
from lmpy.formula.evaluate import REASONS
from lmpy.formula.learned import Learned
from lmpy.formula.statistics import Constant
from lmpy.formula.syntax import Call, Chain, Name, Node, TableColumn, names_in, walk

AS_COLUMN = "Make it a column of the data, and fit again."


def _evaluated(nodes: Iterable[Node], learned: Learned) -> Iterator[Node]:
    """The parts that new rows evaluate. What is inside a learned constant, such as mean(x), is not."""
    for node in nodes:
        if (node.text, "constant") not in learned.statistics:
            yield node
            yield from _evaluated(node.children, learned)


def _refuse_unpredictable(design: Design) -> None:
    if design.specification.is_array("offset"):
        raise LmpyError(f"The offset was given as an array, so it has no values for new rows. {AS_COLUMN}")
    for node in _evaluated(nodes_to_predict(design), design.learned):
        if reason := design.learned.fitted_only.get(node.text):
            because = REASONS[reason].format(getattr(node, "function", ""))
            raise LmpyError(f"{node.text} has no values for new rows, because {because}. {AS_COLUMN}")
        if isinstance(node, TableColumn) and node.name in design.templates:
            raise LmpyError(
                f"{node.text} has no values for new rows. Fit with data={node.table}, and name the column alone."
            )


def identifiers(fit: Fit) -> set[str]:
    """The columns of labels that all but name the rows, and are not fitted level by level, as in I(id == "x")."""
    design, found = fit.design, set()
    users, absorbed = (
        source_columns(design),
        {name for term in design.terms.absorbed for x in term for name in names_in(x)},
    )
    for name, template in design.templates.items():
        if isinstance(template, Factor) and name not in absorbed:
            own = users.get(name, [])
            coded = max((len(design.factors[text].levels) for text in own if text in design.factors), default=0)
            levels = (fit.data_summary.columns[name].levels if own else None) or template.levels
            if len(levels) > max(fit.totals.rows / 2, coded):
                found.add(name)
    return found


def _needs_levels(name: str, parts: Iterable[Node]) -> bool:
    """Whether more is asked of a factor than whether it has some label, so that the order of its levels may matter."""
    for part in parts:
        matches = isinstance(part, Chain) and {*part.operators} <= {"==", "!=", "%in%"}
        matches |= isinstance(part, Call) and part.function == "is.na"
        if not matches and any(isinstance(child, Name) and child.name == name for child in part.children):
            return True
    return False


def needed_design(fit: Fit, hidden: Collection[str]) -> Design:
    """The design without what a search left behind, and without the vectors that only the fitted rows had a use for."""
    design, specification = fit.design, fit.design.specification
    _refuse_unpredictable(design)
    options = [node for key, node in specification.row_options.items() if key not in (*WAYS, "time", "unit")]
    parts = [part for node in (*design.terms.nodes, *options) for part in walk(node)]
    texts, called = {part.text for part in parts}, {part.function for part in parts if isinstance(part, Call)}
    names = {name for node in (*design.terms.nodes, *options) for name in names_in(node)}.difference(ARRAY_OPTIONS)
    predicting = {name for node in nodes_to_predict(design) for name in names_in(node)}
    names |= {each.variable for each in specification.matrix_columns if each.variable}

    def is_rows(value: object) -> bool:
        return fit.has_rows and isinstance(value, Value) and len(value) == fit.frame().columns.size > 1

    env = {name: each for name, each in specification.env.items() if name in (called if callable(each) else names)}
    templates = {name: template for name, template in design.templates.items() if name in names}
    for name in [name for name in env if is_rows(env[name])]:
        if name in predicting:
            raise LmpyError(f"{name} has a value for each row, and a file holds no rows. {AS_COLUMN}")
        templates[name] = template_of(env.pop(name))  # Further rows must bring their own.
    for name, template in templates.items():
        if not isinstance(template, Factor):
            continue
        if (name in hidden or name not in predicting) and not _needs_levels(name, parts):
            templates[name] = replace(template, levels=())  # They may be identifiers, as in a subset.

    statistics = {key: statistic for key, statistic in design.learned.statistics.items() if key[0] in texts}
    for (call, _), statistic in statistics.items():
        if isinstance(statistic, Constant) and is_rows(statistic.value):
            raise LmpyError(f"{call} has a value for each row, and a file holds no rows. {AS_COLUMN}")
    evaluated = {node.text for node in _evaluated([*design.terms.nodes, *options], design.learned)}
    fitted_only = {text: reason for text, reason in design.learned.fitted_only.items() if text in evaluated}
    learned = Learned(statistics, fitted_only=fitted_only)
    return replace(design, specification=replace(specification, env=env), templates=templates, learned=learned)
