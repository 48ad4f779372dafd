"""A design in a file: the formula, what its functions learned, the options, and how each variable is coded."""

from functools import partial
from types import SimpleNamespace
from typing import Any, get_args

import numpy as np

from lmpy.common.errors import FormulaError, LmpyError, first_few
from lmpy.common.limits import MAX_COLUMNS, MAX_DEGREE
from lmpy.data.values import Factor, Value
from lmpy.design.absorbed import AbsorbedFactor
from lmpy.design.design import LOGICAL_LEVELS, ONE_COLUMN, Categories, Covariate, Design, Variable
from lmpy.design.learning import NO_CODES
from lmpy.design.specification import Contrasts, MatrixColumn, Specification
from lmpy.design.vcov import WAYS, refuse_clusters
from lmpy.formula.learned import Learned, Reason
from lmpy.formula.parser import parse
from lmpy.formula.statistics import Constant, Knots, Levels, Moments, Recurrence
from lmpy.formula.syntax import Call, Node, label, name_node, walk
from lmpy.formula.terms import Terms, expand
from lmpy.storage.fields import (
    ANY_NUMBER,
    FLAG,
    LEVELS,
    NUMBER,
    TEXT,
    Entry,
    Field,
    Kind,
    Reading,
    by_name,
    choice,
    either,
    instance,
    integer,
    list_of,
    optional,
    positions,
    record,
    texts,
    vector,
)
from lmpy.storage.files import Unreadable
from lmpy.storage.values import CONTRAST, CONTRASTS, ORDER, VALUE
from lmpy.typing import GivenMatrix, NeweyWest, VcovChoice

# The formula.


def _read_expression(entry: Entry, r: Reading) -> Node:
    try:
        return parse(TEXT.read(entry, r))
    except FormulaError as error:
        raise LmpyError(f"{entry.place} must be an expression. {error}") from None


# An expression is written as it was typed, since the printed formula rounds its numbers.
EXPRESSION = Kind(lambda node: node.span.typed, _read_expression)


def _places_of_variables(terms: Terms) -> list[list[int]]:
    """Return each term as the positions of its variables."""
    place = {text: i for i, text in enumerate(terms.predictors)}
    return [[place[text] for text in term] for term in terms.terms]


def _terms(r: Reading) -> Terms:
    variables = {node.text: node for node in r.variables}
    r.require("variables", len(variables) == len(r.variables), "a list with no variable repeated")
    terms = tuple(tuple(r.variables[i].text for i in term) for term in r.terms)
    carried = expand(r.text).without_random.carried
    return Terms(r.text, r.response, variables, terms, r.offsets, r.intercept, carried=carried, absorbed=r.absorbed)


def _outline(terms: Terms) -> tuple[object, ...]:
    """Return what two spellings of one model share."""
    parts = (sorted(map(sorted, terms.terms)), [node.text for node in terms.offsets], terms.absorbed_labels)
    return terms.response and terms.response.text, terms.intercept, terms.error, sorted(terms.variables), *parts


FORMULA = record(
    Field("text", TEXT),
    Field("response", EXPRESSION),
    Field("variables", list_of(EXPRESSION), lambda terms: terms.predictors.values()),
    Field("terms", list_of(positions(lambda r: len(r.variables))), _places_of_variables),
    Field("intercept", FLAG),
    Field("offsets", list_of(EXPRESSION)),
    Field("absorbed", list_of(list_of(EXPRESSION))),
    build=_terms,
).where(lambda terms, r: _outline(terms) == _outline(expand(terms.text)), "the terms of its own text")


# The options of the call.

ROW_OPTIONS = ("subset", "weights", "offset")


def _row_option(specification: Specification, key: str) -> SimpleNamespace | None:
    """Return what is written of an option such as weights=, if it was given. An array has no expression."""
    node = specification.row_options.get(key)
    return None if node is None else SimpleNamespace(expression=None if specification.is_array(key) else node)


def _row_options(options: Reading) -> dict[str, Node]:
    """Return the expression of each option that was given, with a stand-in for one that was an array."""
    given = {key: getattr(options, key) for key in ROW_OPTIONS} | dict(zip(WAYS, options.cluster))
    return {key: option.expression or name_node(f"({key})") for key, option in given.items() if option is not None}


def _vcov_type(vcov: VcovChoice) -> object:
    if isinstance(vcov, NeweyWest):
        return "Newey-West"
    return "matrix" if isinstance(vcov, GivenMatrix) else vcov


def _vcov(r: Reading) -> Any:
    """Return the option vcov=, for the printed call. An array that it had comes back empty."""
    if r.type == "Newey-West":
        return NeweyWest(r.lag, r.time, r.unit)
    return GivenMatrix(np.empty((0, 0)), None, None) if r.type == "matrix" else r.type


def _contrasts(r: Reading) -> Contrasts:
    defaults = Contrasts.of([r.unordered, r.ordered])
    return Contrasts(defaults.unordered, defaults.ordered, r.by_factor)


ROW_OPTION = record(Field("expression", optional(EXPRESSION)))
COLUMN_OR_ARRAY = record(
    Field("column", optional(TEXT), lambda given: given if isinstance(given, str) else None),
    build=lambda r: () if r.column is None else r.column,
)
VCOV = record(
    Field("type", choice(["iid", "HC0", "HC1", "HC2", "HC3", "HC4", "Newey-West", "matrix"]), _vcov_type),
    Field("lag", integer(), only_for=["Newey-West"]),
    Field("time", optional(COLUMN_OR_ARRAY), lambda vcov: vcov.columns.get("time"), only_for=["Newey-West"]),
    Field("unit", optional(COLUMN_OR_ARRAY), lambda vcov: vcov.columns.get("unit"), only_for=["Newey-West"]),
    build=_vcov,
)
CONTRASTS_OPTION = record(
    Field("unordered", choice(CONTRASTS), "unordered.name"),
    Field("ordered", choice(CONTRASTS), "ordered.name"),
    Field("by_factor", by_name(CONTRAST), "by_name"),
    build=_contrasts,
)
OPTIONS = record(
    *(Field(key, optional(ROW_OPTION), partial(_row_option, key=key)) for key in ROW_OPTIONS),
    Field(
        "cluster",
        list_of(ROW_OPTION).where(lambda ways, r: len(ways) <= len(WAYS), "a list of at most three ways"),
        lambda specification: [_row_option(specification, way) for way in specification.ways],
    ),
    Field("vcov", optional(VCOV)),
    Field("na_action", choice(["omit", "exclude", "fail"])),
    Field("contrasts", CONTRASTS_OPTION),
)


# What the formula's functions learned.


def _is_plausible(moments: Moments, r: Reading) -> bool:
    """Tell whether the range agrees with the spread. It is at most √2 spreads, and the rest is room for rounding."""
    return not moments.high - moments.low > 4 * moments.spread + 1e-6 * abs(moments.mean) + 1e-150


def _is_scale(node: Node) -> bool:
    return isinstance(node, Call) and node.function.rpartition("::")[2] == "scale"


def _for_each_column(kind: Kind) -> Kind:
    return list_of(kind).where(lambda columns, r: columns, "a list with an entry for each column")


def _learned(r: Reading) -> Learned:
    parts = {part.text for node in (*r.formula.nodes, *_row_options(r.options).values()) for part in walk(node)}
    for entry in (*r.statistics, *r.fitted_rows_only):
        entry.require("call", entry.call.text in parts, "a part of the formula or of an option")
    return Learned(
        {(entry.call.text, entry.type): entry.value for entry in r.statistics},
        fitted_only={entry.call.text: entry.reason for entry in r.fitted_rows_only},
    )


MOMENTS = record(
    Field("count", integer()),
    Field("missing", integer()),
    Field("sum", ANY_NUMBER, "total"),
    Field("mean", ANY_NUMBER),
    Field("spread", ANY_NUMBER),
    Field("min", ANY_NUMBER, "low"),
    Field("max", ANY_NUMBER, "high"),
    build=instance(Moments),
).where(_is_plausible, "moments whose range agrees with their spread")
ALL_MOMENTS = either(
    _for_each_column(MOMENTS), MOMENTS, lambda x: isinstance(x, tuple), lambda json, r: _is_scale(r.call)
)
POSITIVE = NUMBER.where(lambda x, r: x > 0, "positive")
RECURRENCE = record(
    Field("count", POSITIVE),
    Field("origin", NUMBER),
    Field("unit", POSITIVE),
    Field("alpha", vector(lambda r: len(r.beta) + 1)),
    Field(
        "beta",
        vector().where(lambda x, r: 0 < len(x) <= MAX_DEGREE and min(x) > 0, "a positive length for each degree"),
    ),
    build=lambda r: Recurrence(degree=len(r.beta), **r.attributes()),
)
KNOTS = vector().where(lambda x, r: np.all(np.diff(x) >= 0), "in increasing order").converted(lambda x, r: Knots(x))
LEARNED_LEVELS = record(
    Field("levels", LEVELS, "labels"),
    Field("order", ORDER),
    Field("ordered", FLAG),
    Field("text", FLAG),
    build=instance(Levels),
)
# Each call is parsed again, so that it is found even if a later release spells it differently.
CALL = Field("call", Kind(str, _read_expression))
STATISTIC = record(
    CALL,
    Field("type", choice(["moments", "recurrences", "knots", "levels", "constant"])),
    Field("value", ALL_MOMENTS, only_for=["moments"]),
    Field("value", _for_each_column(RECURRENCE), only_for=["recurrences"]),
    Field("value", KNOTS, "value.inner", only_for=["knots"]),
    Field("value", LEARNED_LEVELS, only_for=["levels"]),
    Field("value", VALUE.converted(lambda value, r: Constant(value)), "value.value", only_for=["constant"]),
)
LEARNED = record(
    Field(
        "statistics",
        list_of(STATISTIC),
        lambda learned: [
            SimpleNamespace(call=call, type=kind, value=x) for (call, kind), x in learned.statistics.items()
        ],
    ),
    Field(
        "fitted_rows_only",
        list_of(record(CALL, Field("reason", choice(get_args(Reason))))),
        lambda learned: [SimpleNamespace(call=call, reason=reason) for call, reason in learned.fitted_only.items()],
    ),
    build=_learned,
)


# How each variable is coded.

CATEGORIES = ("factor", "logical")


def _coding_type(variable: Variable) -> str:
    if isinstance(variable, Covariate):
        return "numeric"
    return "logical" if variable.logical else "factor"


def _variable(r: Reading) -> Variable:
    if r.type == "numeric":
        r.require("suffixes", r.suffixes, "a list with an entry for each column")
        return ONE_COLUMN if r.suffixes == ("",) else Covariate(r.suffixes)
    levels = r.levels
    r.require(
        "levels", 2 <= len(levels) <= MAX_COLUMNS and set(levels) <= set(r.declared_levels), "some declared levels"
    )
    r.require("levels", r.type == "factor" or levels == LOGICAL_LEVELS, "FALSE and TRUE")
    r.require("contrast", r.contrast.base < len(levels) and r.contrast.suffixes(levels), "a coding of the levels")
    if r.contrast.custom is not None:
        r.contrast.matrix(levels)  # It refuses other rows than these.
    source = Factor(NO_CODES, r.declared_levels, ordered=r.ordered, contrast=r.declared_contrast)
    return Categories(levels, r.contrast, source, r.type == "logical")


CODING = record(
    Field("type", choice(["numeric", *CATEGORIES]), _coding_type),
    Field("suffixes", texts(), only_for=["numeric"]),
    Field("levels", LEVELS, only_for=CATEGORIES),
    Field("declared_levels", LEVELS, "source.levels", only_for=CATEGORIES),
    Field("ordered", FLAG, "source.ordered", only_for=CATEGORIES),
    Field("contrast", CONTRAST, only_for=CATEGORIES),
    Field("declared_contrast", optional(CONTRAST), "source.contrast", only_for=CATEGORIES),
    build=_variable,
)


def _are_whole_columns(values: tuple[Value, ...], r: Reading) -> bool:
    """Tell whether these are single columns of one length, with some rows and no gaps."""
    is_whole = all(not x.missing().any() and (isinstance(x, Factor) or x.width == 1) for x in values)
    sizes = {*map(len, values)}
    return is_whole and len(sizes) == 1 and 0 not in sizes


ABSORBED_LEVELS = (
    list_of(VALUE)
    .where(_are_whole_columns, "columns of one length, with no gaps")
    .where(lambda values, r: AbsorbedFactor.of("", values)[0].size == len(values[0]), "levels that all differ")
    .converted(lambda values, r: values, lambda factor: factor.values)
)


# The whole design.


def _functions_from_env(names: tuple[str, ...], r: Reading) -> dict[str, object]:
    """Find the user's own functions in the `env` that was given to `load`."""
    if absent := [name for name in names if not callable(r.env.get(name))]:
        raise Unreadable(
            f"needs your own functions, which a file cannot hold: {first_few(absent, 50)}. "
            f"Pass them as in load(path, env={{{absent[0]!r}: {absent[0]}}})."
        )
    return {name: r.env[name] for name in names}


def _constants(design: Design) -> dict[str, Value]:
    return {name: value for name, value in design.specification.env.items() if isinstance(value, Value)}


def _function_names(design: Design) -> list[str]:
    return sorted(name for name, value in design.specification.env.items() if callable(value))


def _design(r: Reading) -> Design:
    terms = r.formula
    options = r.options
    if options.cluster:
        refuse_clusters(options.vcov)
    env = r.constants | r.functions
    specification = Specification(
        terms, _row_options(options), options.na_action, options.contrasts, env, options.vcov, r.bare_matrix
    )
    absorbed = []
    for term, values in zip(terms.absorbed, r.absorbed_levels):
        r.require("absorbed_levels", len(values) == len(term), "a column for each absorbed variable")
        absorbed.append(AbsorbedFactor(":".join(map(label, term)), values))
    variables = dict(zip(terms.predictors, r.codings))
    design = Design(specification, variables, r.response_names, r.learned, r.data_columns, tuple(absorbed))
    # The count comes first, since a few factors can have more combinations than could be named.
    is_as_wide = sum(design.widths) == len(r.column_names) - terms.intercept <= MAX_COLUMNS
    r.require("column_names", is_as_wide and design.names == r.column_names, "those that the terms and levels give")
    return design


TEMPLATES = by_name(VALUE).where(lambda columns, r: not any(map(len, columns.values())), "columns with no rows")
MATRIX_COLUMN = record(Field("name", TEXT), Field("variable", optional(TEXT)), build=instance(MatrixColumn))
DESIGN = record(
    Field("formula", FORMULA, "terms"),
    Field("options", OPTIONS, "specification"),
    Field("constants", by_name(VALUE), _constants),
    Field("functions", texts().converted(_functions_from_env), _function_names),
    Field("data_columns", TEMPLATES, "templates"),
    Field("learned", LEARNED),
    Field(
        "codings",
        list_of(CODING, lambda r: len(r.formula.predictors)),
        lambda design: [design.variables[text] for text in design.terms.predictors],
    ),
    Field("absorbed_levels", list_of(ABSORBED_LEVELS, lambda r: len(r.formula.absorbed)), "absorbed"),
    Field("bare_matrix", list_of(MATRIX_COLUMN), "specification.matrix_columns"),
    Field("response_names", texts().where(lambda names, r: names, "a list of one or more"), "responses"),
    Field("column_names", texts(), "names"),
    build=_design,
)


# The sizes that other records take from the design.


def p(r: Reading) -> int:
    """Return the number of columns of X."""
    return len(r.design.names)


def m(r: Reading) -> int:
    """Return the number of responses."""
    return len(r.design.responses)
