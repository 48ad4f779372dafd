"""Learning a design from a model frame: which variables are factors, their levels, and the kind of each column."""

from collections.abc import Collection

import numpy as np

from lmpy.columns.table import Columns
from lmpy.columns.values import Factor, Numbers, Value
from lmpy.contrasts import NAMES
from lmpy.design.design import (
    NO_CODES,
    ONE_COLUMN,
    Covariate,
    Design,
    Variable,
    categories_of,
    is_categorical,
    refuse_too_many_columns,
)
from lmpy.design.frame import ModelFrame, model_frame
from lmpy.design.specification import Specification
from lmpy.errors import LmpyError, did_you_mean, first_few, warn
from lmpy.formula.evaluate import CONSTANTS, Scope, no_such_column
from lmpy.formula.learned import Learned, Stage
from lmpy.formula.syntax import Name, label, names_in, walk
from lmpy.formula.terms import warn_of_idle_terms

NO_NUMBERS = Numbers(np.empty(0))


def design_and_frame(
    specification: Specification, columns: Columns, known: Collection[str]
) -> tuple[Design, ModelFrame]:
    """Evaluate the variables on a whole table, and learn the design from the rows that are left."""
    learned = Learned()
    scope = Scope(columns.values, columns.size, specification.env, learned, Stage.ALL, known)
    frame = model_frame(specification, columns, scope)
    return learn_design(specification, frame, learned, known=known), frame


def check_unread_names(specification: Specification, known: Collection[str]) -> None:
    """A subtracted column is never read, so a slip in its name would leave it in the model unnoticed."""
    names = (known, specification.env, CONSTANTS, NAMES)
    for variable in specification.terms.subtracted:
        for node in walk(variable):
            if isinstance(node, Name) and not any(node.name.removeprefix("contr.") in each for each in names):
                raise no_such_column(node, known)


def learn_design(
    specification: Specification,
    frame: ModelFrame,
    learned: Learned,
    drop_unused: bool = True,
    known: Collection[str] = (),
) -> Design:
    """`known` has the names of all the table's columns, read or not."""
    terms = specification.terms
    if terms.subtracted and known:
        check_unread_names(specification, known)
    if specification.contrasts.by_name:
        _check_contrast_names(specification, frame, known)
    warn_of_idle_terms(terms)
    variables: dict[str, Variable] = {}
    for text in terms.predictors:
        value = frame.variables[text]
        if is_categorical(value):
            variables[text] = categories_of(text, value, specification, drop_unused)
        elif isinstance(value, Numbers):
            variables[text] = ONE_COLUMN if value.width == 1 else Covariate(_column_names(value))
            if text in terms.self_crossed:
                warn(f"In a formula, {text} crossed with itself is only {text}. For its square, write I({text}^2).")

    responses: tuple[str, ...] = ()
    if terms.response and frame.response is not None:
        several = frame.response.width > 1
        responses = (frame.response.names or ("",) * frame.response.width) if several else (label(terms.response),)
        if specification.matrix_columns:
            responses = tuple(name or f"y{j}" for j, name in enumerate(responses, 1))
    templates = {name: template_of(value) for name, value in frame.columns.values.items()}
    return refuse_too_many_columns(Design(specification, variables, responses, learned, templates))


def _column_names(value: Numbers) -> tuple[str, ...]:
    return value.names or tuple(str(j) for j in range(1, value.width + 1))


def template_of(value: Value) -> Value:
    if isinstance(value, Numbers) and value.kind == "number" and value.values.ndim == 1:
        return NO_NUMBERS
    if isinstance(value, Numbers):
        return Numbers(np.empty((0, *value.values.shape[1:])), value.kind, value.names, value.zone)
    return Factor(NO_CODES, () if value.text else value.levels, value.order, value.ordered, value.text)


def _check_contrast_names(specification: Specification, frame: ModelFrame, known: Collection[str]) -> None:
    """One dict of contrasts may serve several models, so it may name a column that this model leaves out."""
    terms = specification.terms
    left_out = set(known).difference(*map(names_in, terms.predictors.values()))
    factors = [text for text in terms.predictors if is_categorical(frame.variables[text])]
    spellings = {spelling for text in factors for spelling in (text, label(terms.variables[text]))}
    for name in specification.contrasts.by_name:
        if name not in spellings and name not in left_out:
            hint = did_you_mean(name, [*factors, *sorted(left_out)])
            hint = hint or f" Its factors are: {first_few(factors) or 'none'}."
            raise LmpyError(f"contrasts names {name!r}, which is not a factor in the model.{hint}")
