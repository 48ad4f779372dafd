"""What of a design is saved: all that new rows need, but no rows, and no labels of those left out of the fit.

A factor keeps its levels when rows are dropped, and a formula learns from every row before the subset is taken. So a
design knows of people whom no coefficient describes:

>>> import lmpy
>>> data = {"y": [1, 2, 4, 3, 7], "name": ["Ann", "Ann", "Bo", "Bo", "Cy"]}
>>> fit = lmpy.lm("y ~ factor(name, levels = unique(name))", data, subset="y < 5")._fit
>>> designs = fit.design, without_unused_labels(fit, fit.design, hidden=())
>>> [factor.source.levels for design in designs for factor in design.factors.values()]
[('Ann', 'Bo', 'Cy'), ('Ann', 'Bo')]
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lmpy.common.errors import LmpyError
from lmpy.data.values import Factor, Numbers, Value, as_factor, as_labels, parse_number, strings
from lmpy.design.absorbed import AbsorbedFactor
from lmpy.design.data_summary import source_columns
from lmpy.design.design import Design
from lmpy.design.learning import template_of
from lmpy.design.newdata import nodes_to_predict
from lmpy.design.specification import ARRAY_OPTIONS
from lmpy.design.vcov import WAYS
from lmpy.fit.fit import Fit
from lmpy.fit.residuals import positive
from lmpy.formula.evaluate import REASONS, Scope
from lmpy.formula.learned import Key, Learned, Stage
from lmpy.formula.statistics import Constant, Levels, Statistic
from lmpy.formula.syntax import Call, Chain, Name, Node, TableColumn, name_node, names_in, walk
from lmpy.storage.solutions import levels_with_weight

AS_COLUMN = "Make it a column of the data, and fit again."


def evaluated(nodes: Iterable[Node], learned: Learned) -> Iterator[Node]:
    """Yield the parts that new rows evaluate. What is inside a learned constant, such as mean(x), is not."""
    for node in nodes:
        yield node
        if (node.text, "constant") not in learned.statistics:
            yield from evaluated(node.children, learned)


def _predicting(design: Design) -> list[Node]:
    """Return the expressions that a prediction evaluates, with those of any random terms."""
    return [*nodes_to_predict(design), *design.terms.carried]


def _refuse_unpredictable(design: Design) -> None:
    """Refuse a design with a variable or an offset that new rows could not evaluate."""
    if design.specification.is_array("offset"):
        raise LmpyError(f"The offset was given as an array, so it has no values for new rows. {AS_COLUMN}")
    for node in evaluated(_predicting(design), design.learned):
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


def _is_rows(fit: Fit, value: object) -> bool:
    """Tell whether a constant has a value for each row of the data."""
    return fit.has_rows and isinstance(value, Value) and len(value) == fit.frame().columns.size > 1


def _needed_inputs(fit: Fit) -> tuple[dict[str, Any], dict[str, Value]]:
    """Return the part of `env` and the data's columns that the saved expressions read."""
    design = fit.design
    specification = design.specification
    expressions = saved_expressions(design)
    called = {part.function for node in expressions for part in walk(node) if isinstance(part, Call)}
    names = {name for node in expressions for name in names_in(node)}.difference(ARRAY_OPTIONS)
    names |= {column.variable for column in specification.matrix_columns if column.variable}
    env = {name: value for name, value in specification.env.items() if name in (called if callable(value) else names)}
    templates = {name: template for name, template in design.templates.items() if name in names}

    predicting = {name for node in _predicting(design) for name in names_in(node)}
    for name in list(env):
        if _is_rows(fit, env[name]):
            if name in predicting:
                raise LmpyError(f"{name} has a value for each row, and a file holds no rows. {AS_COLUMN}")
            templates[name] = template_of(env.pop(name))  # Further rows must bring their own.
    return env, templates


def _needed_learning(fit: Fit) -> Learned:
    """Return what the saved expressions learned from the data."""
    learned = fit.design.learned
    expressions = saved_expressions(fit.design)
    texts = {part.text for node in expressions for part in walk(node)}
    statistics = {key: statistic for key, statistic in learned.statistics.items() if key[0] in texts}
    for (call, _), statistic in statistics.items():
        if isinstance(statistic, Constant) and _is_rows(fit, statistic.value):
            raise LmpyError(f"{call} has a value for each row, and a file holds no rows. {AS_COLUMN}")
    in_use = {node.text for node in evaluated(expressions, learned)}
    fitted_only = {text: reason for text, reason in learned.fitted_only.items() if text in in_use}
    return Learned(statistics, fitted_only=fitted_only)


def needed_design(fit: Fit) -> Design:
    """Return the design without what a search left behind, and without vectors that only the fitted rows could use."""
    _refuse_unpredictable(fit.design)
    env, templates = _needed_inputs(fit)
    specification = replace(fit.design.specification, env=env)
    return replace(fit.design, specification=specification, templates=templates, learned=_needed_learning(fit))


# Leaving out the labels of those who were not fitted.


def identifiers(fit: Fit) -> set[str]:
    """Return the columns of labels that are not fitted level by level, as in I(id == "x"), and must not be listed.

    Either they all but name the rows, or some of their labels have no weight.
    """
    design = fit.design
    summary = fit.data_summary
    absorbed = {name for term in design.terms.absorbed for node in term for name in names_in(node)}
    found = set()
    for name, users in source_columns(design).items():
        if not isinstance(design.templates[name], Factor):
            continue
        levels = len(summary.columns[name].levels or ())
        coded = max((len(design.factors[text].levels) for text in users if text in design.factors), default=0)
        codes = summary.counts.cells.codes.get(name) if summary.counts else None
        lacks_weight = codes is not None and len(np.unique(codes[codes >= 0])) < levels
        if levels > coded and (lacks_weight or (levels > fit.totals.rows / 2 and name not in absorbed)):
            found.add(name)
    return found


def _random_factors(fit: Fit) -> dict[Node, Factor]:
    """Return each factor in a random term, with the levels that have weight. A loaded fit has no others to drop."""
    if not fit.has_rows:
        return {}
    frame = fit.frame()
    values = {node: frame.variables[node.text] for node in fit.design.terms.carried}
    return {node: x.take(positive(frame)).without_unused() for node, x in values.items() if isinstance(x, Factor)}


def _labels_in_random_terms(fit: Fit) -> dict[str, Value]:
    """Return the labels of each column that a random term tells apart."""
    design = fit.design
    factors = _random_factors(fit)
    found: dict[str, Value] = {}
    for node in design.terms.carried:
        for name in names_in(node):
            template = design.templates.get(name)
            if isinstance(template, Factor) and not fit.has_rows and template.levels:
                found[name] = strings(template.levels)
            elif isinstance(template, Factor) and node in factors:
                labels = sorted(_fitted_labels(fit, name_node(name), {}))
                if len(labels) <= len(factors[node].levels):
                    found[name] = strings(labels)
    return found


def modelled_labels(fit: Fit, hidden: Collection[str]) -> dict[str, Value]:
    """Return the values of each column that the model has levels for, before the bar or after it."""
    design = fit.design
    found = _labels_in_random_terms(fit)
    for term, factor in zip(design.terms.absorbed, _absorbed(fit)):
        for node, value in zip(term, factor.values):
            found |= dict.fromkeys(_source(node), value)
    for name in source_columns(design):
        column = fit.data_summary.columns[name]
        if column.levels is not None and name not in hidden:
            found[name] = column.values(design.templates[name])
    return found


def without_unused_labels(fit: Fit, design: Design, hidden: Collection[str]) -> Design:
    """Return the design with only the labels that it needs to predict for the fitted levels."""
    modelled = modelled_labels(fit, hidden)
    templates = dict(design.templates)
    shortened = set()
    for name, template in design.templates.items():
        if isinstance(template, Factor):
            known = _labels([modelled[name]] if name in modelled else [])
            levels = tuple(level for level in template.levels if level in known)
            templates[name] = replace(template, levels=levels)
            if levels != template.levels:
                shortened.add(name)

    variables = dict(design.variables)
    for text, factor in design.factors.items():
        node = design.terms.variables[text]
        given = _levels_argument(node)
        from_data = (design.templates.keys() if given else shortened) & {*names_in(given or node)}
        if from_data or len(factor.levels) == len(factor.source.levels):
            # Contrasts that were declared for more levels may name them.
            variables[text] = replace(factor, source=replace(factor.source, levels=factor.levels, contrast=None))

    absorbed = _absorbed(fit)
    learned = replace(design.learned, statistics=_statistics(fit, design, absorbed, modelled))
    design = replace(design, variables=variables, templates=templates, absorbed=absorbed, learned=learned)
    return _without_lists_of_rows(fit, _without_unused_constants(design), modelled)


def _labels(values: Iterable[Value]) -> set[str]:
    """Return the labels that occur in these columns."""
    return {level for value in values for level in as_labels(value).without_unused().levels}


def _fitted_labels(fit: Fit, node: Node, modelled: dict[str, Value]) -> set[str]:
    """Return the labels that an expression's columns are known to have in the rows with weight."""
    names = [name for name in names_in(node) if name in fit.design.templates]
    if not fit.has_rows:
        return _labels(modelled[name] for name in names if name in modelled)
    frame = fit.frame()
    columns = (frame.column(frame.columns.values[name]).take(positive(frame)) for name in names)
    return _labels(column for column in columns if isinstance(column, Factor) or column.width == 1)


def _source(node: Node) -> list[str]:
    """Return the column, if there is one, whose labels an expression such as id or factor(id) has."""
    if isinstance(node, Call) and node.function in ("factor", "as.factor") and "labels" not in node.keywords:
        return _source(node.children[0])
    return [node.name] if isinstance(node, Name) else []


def _absorbed(fit: Fit) -> tuple[AbsorbedFactor, ...]:
    """Return the absorbed factors with only the levels that have an effect."""
    factors = []
    for factor, used in zip(fit.design.absorbed, levels_with_weight(fit)):
        values = [x.take(used).without_unused() if isinstance(x, Factor) else x.take(used) for x in factor.values]
        factors.append(replace(factor, values=tuple(values)))
    return tuple(factors)


def _levels_argument(node: Node) -> Node | None:
    """Return what a variable such as factor(x, levels = ...) gives for its levels, unless it gives them labels."""
    if not isinstance(node, Call) or not node.children:
        return None
    if node.function in ("C", "relevel"):
        return _levels_argument(node.children[0])
    if node.function in ("factor", "ordered") and len(node.children) > 1:
        by_position = [child for child, keyword in zip(node.children, node.keywords) if keyword is None]
        if "labels" not in node.keywords and len(by_position) + ("levels" in node.keywords) == 2:
            return dict(zip(node.keywords, node.children)).get("levels", by_position[-1])
    return None


def _folded(design: Design, nodes: Iterable[Node]) -> Iterator[tuple[Key, Statistic]]:
    """Yield each largest part that is a constant made from learned ones, such as levels(id)[1], with its value."""
    statistics = design.learned.statistics
    for node in nodes:
        parts = list(evaluated([node], design.learned))
        if not any((part.text, "constant") in statistics for part in parts):
            continue
        if any(isinstance(part, Name) and part.name in design.templates for part in parts):
            yield from _folded(design, node.children)
        elif node.text not in design.learned.fitted_only:
            value = Scope({}, 0, design.specification.env, design.learned, Stage.NEW).evaluate(node).value
            if isinstance(value, Factor) and not value.ordered:
                value = value.without_unused()
            if isinstance(value, Numbers) and isinstance(node, Call) and node.function.startswith("contr."):
                value = replace(value, names=None)  # They are levels, and the design has those that it uses.
            if value is not None:
                yield (node.text, "constant"), Constant(value)


def _statistics(
    fit: Fit, design: Design, absorbed: Iterable[AbsorbedFactor], modelled: dict[str, Value]
) -> dict[Key, Statistic]:
    """Return what the formula learned, without the labels that only the other rows gave it."""
    statistics = design.learned.statistics | dict(_folded(design, saved_expressions(design)))
    parts = list(evaluated(saved_expressions(design), Learned(statistics)))

    in_use = {node: factor.levels for node, factor in _random_factors(fit).items()}
    in_use |= {design.terms.variables[text]: factor.levels for text, factor in design.factors.items()}
    for term, factor in zip(design.terms.absorbed, absorbed):
        in_use |= {node: x.levels for node, x in zip(term, factor.values) if isinstance(x, Factor)}
    lists = {given: levels for node, levels in in_use.items() if (given := _levels_argument(node))}
    uses = Counter(part.text for part in parts)
    for given, levels in lists.items():
        if (given.text, "constant") in statistics and uses[given.text] == 1:
            statistics[given.text, "constant"] = Constant(strings(levels))

    for part in parts:
        if isinstance(learned := statistics.get((part.text, "levels")), Levels):
            statistics[part.text, "levels"] = _with_blanks(learned, _fitted_labels(fit, part, modelled), part)
    return {key: statistic for key, statistic in statistics.items() if key[0] in uses}


def _with_blanks(levels: Levels, fitted: set[str], node: Node) -> Levels:
    """Return the levels with a stand-in for each that was not fitted, so that the others keep their positions.

    An ordered scale stays whole, as do numbers that are read as such. The model predicts for all of those.
    """
    labels = levels.as_factor().sorted_levels
    relabels = isinstance(node, Call) and node.function in ("factor", "ordered")
    is_scale = levels.ordered or not np.isnan([parse_number(label) for label in labels]).any()
    if (is_scale and not relabels) or not fitted or not fitted < set(labels):
        return levels
    labels = tuple(label if label in fitted else f"(level {i})" for i, label in enumerate(labels, 1))
    return replace(levels, labels=labels, order="declared")


def _is_match(node: Node) -> bool:
    """Tell whether an expression only asks if labels are the same."""
    return isinstance(node, Chain) and {*node.operators} <= {"==", "!=", "%in%"}


def _without_unused_constants(design: Design) -> Design:
    """Drop the spare categories of constants that are only matched, and contrasts for factors that are not there."""
    specification = design.specification
    parents = [part for node in saved_expressions(design) for part in walk(node) if not _is_match(part)]
    as_whole = {child.name for part in parents for child in part.children if isinstance(child, Name)}
    env = {
        name: value.without_unused() if isinstance(value, Factor) and name not in as_whole else value
        for name, value in specification.env.items()
    }
    factors = {*design.factors, *(name for text in design.factors for name in names_in(design.terms.variables[text]))}
    by_name = {
        name: contrast if name in factors else replace(contrast, rows=None, columns=None)
        for name, contrast in specification.contrasts.by_name.items()
    }
    contrasts = replace(specification.contrasts, by_name=by_name)
    return replace(design, specification=replace(specification, env=env, contrasts=contrasts))


def _without_lists_of_rows(fit: Fit, design: Design, modelled: dict[str, Value]) -> Design:
    """Drop a list that only chooses or weights the rows, as in !(id %in% withdrawn), unless all on it were fitted.

    Only `add_data` would read it, and that is refused instead.
    """
    specification = design.specification
    env = dict(specification.env)
    statistics = dict(design.learned.statistics)
    fitted_only = dict(design.learned.fitted_only)
    options = {specification.row_options.get(key) for key in ("subset", "weights")}
    needed = {part.text for node in saved_expressions(design) if node not in options for part in walk(node)}
    for option in saved_expressions(design):
        if option not in options:
            continue
        parts = list(evaluated([option], design.learned))
        tables = [part.children[-1] for part in parts if isinstance(part, Chain) and "%in%" in part.operators]
        listed = {part.text for table in tables for part in walk(table)}
        for part in parts:
            if part.text in needed:
                continue
            learned = statistics.get((part.text, "constant")) or statistics.get((part.text, "levels"))
            if isinstance(learned, Levels):  # It has stand-ins, unless the fitted labels are not known.
                if learned.ordered or _fitted_labels(fit, part, modelled):
                    continue
                value: object = strings(learned.labels)
            else:
                value = learned.value if isinstance(learned, Constant) else env.get(getattr(part, "name", ""))
            if not isinstance(value, Value) or not (isinstance(value, Factor) or part.text in listed):
                continue
            if not set(as_factor(value).levels) <= _fitted_labels(fit, option, modelled):
                env.pop(getattr(part, "name", ""), None)
                statistics = {key: statistic for key, statistic in statistics.items() if key[0] != part.text}
                fitted_only[part.text] = "withheld"
    learned_less = Learned(statistics, fitted_only=fitted_only)
    return replace(design, specification=replace(specification, env=env), learned=learned_less)
