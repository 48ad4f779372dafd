"""What of a design is saved: all that new rows need, and nothing that has a value for each fitted row."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from lmpy.common.errors import LmpyError
from lmpy.data.values import Value
from lmpy.design.design import Design
from lmpy.design.learning import template_of
from lmpy.design.newdata import nodes_to_predict
from lmpy.design.specification import ARRAY_OPTIONS
from lmpy.design.vcov import WAYS
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.formula.evaluate import REASONS
from lmpy.formula.learned import Learned
from lmpy.formula.statistics import Constant
from lmpy.formula.syntax import Call, Node, TableColumn, names_in, walk

AS_COLUMN = "Make it a column of the data, and fit again."


def evaluated(nodes: Iterable[Node], learned: Learned) -> Iterator[Node]:
    """The parts that new rows evaluate. What is inside a learned constant, such as mean(x), is not."""
    for node in nodes:
        yield node
        if (node.text, "constant") not in learned.statistics:
            yield from evaluated(node.children, learned)


def _refuse_unpredictable(design: Design) -> None:
    if design.specification.is_array("offset"):
        raise LmpyError(f"The offset was given as an array, so it has no values for new rows. {AS_COLUMN}")
    for node in evaluated(nodes_to_predict(design), design.learned):
        if reason := design.learned.fitted_only.get(node.text):
            because = REASONS[reason].format(getattr(node, "function", ""))
            raise LmpyError(f"{node.text} has no values for new rows, because {because}. {AS_COLUMN}")
        if isinstance(node, TableColumn) and node.name in design.templates:
            raise LmpyError(
                f"{node.text} has no values for new rows. Fit with data={node.table}, and name the column alone."
            )


def saved_expressions(design: Design) -> list[Node]:
    """Return the variables and the options that further rows evaluate. Those of the covariance are not among them."""
    options = design.specification.row_options
    return [*design.terms.nodes, *(node for key, node in options.items() if key not in (*WAYS, "time", "unit"))]


def needed_design(fit: LeastSquaresFit) -> Design:
    """The design without what a search left behind, and without the vectors that only the fitted rows had a use for."""
    design, specification = fit.design, fit.design.specification
    _refuse_unpredictable(design)
    expressions = saved_expressions(design)
    parts = [part for node in expressions for part in walk(node)]
    texts, called = {part.text for part in parts}, {part.function for part in parts if isinstance(part, Call)}
    names = {name for node in expressions for name in names_in(node)}.difference(ARRAY_OPTIONS)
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

    statistics = {key: statistic for key, statistic in design.learned.statistics.items() if key[0] in texts}
    for (call, _), statistic in statistics.items():
        if isinstance(statistic, Constant) and is_rows(statistic.value):
            raise LmpyError(f"{call} has a value for each row, and a file holds no rows. {AS_COLUMN}")
    in_use = {node.text for node in evaluated(expressions, design.learned)}
    fitted_only = {text: reason for text, reason in design.learned.fitted_only.items() if text in in_use}
    learned = Learned(statistics, fitted_only=fitted_only)
    return replace(design, specification=replace(specification, env=env), templates=templates, learned=learned)
