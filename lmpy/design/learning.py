"""Learning a design from a model frame: which variables are factors, their levels, and the kind of each column."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from lmpy.common.errors import DataError, LmpyError, did_you_mean, first_few, warn
from lmpy.common.limits import MAX_COLUMNS
from lmpy.data.contrasts import NAMES, Contrast
from lmpy.data.table import Columns
from lmpy.data.untidy import check_text
from lmpy.data.values import Factor, Numbers, Value
from lmpy.design.absorbed import absorbed_factors
from lmpy.design.design import ONE_COLUMN, Categories, Covariate, Design, Variable, factor_of
from lmpy.design.frame import ModelFrame, model_frame
from lmpy.design.specification import Specification
from lmpy.formula.evaluate import CONSTANTS, Scope, no_such_column
from lmpy.formula.learned import Learned, Stage
from lmpy.formula.syntax import Name, label, names_in, walk
from lmpy.formula.terms import warn_of_idle_terms

NO_NUMBERS = Numbers(np.empty(0))
NO_CODES = np.empty(0, int)


def design_and_frame(
    specification: Specification, columns: Columns, known: Collection[str]
) -> tuple[Design, ModelFrame]:
    """Evaluate the variables on a whole table, and learn the design from the rows that are left."""
    learned = Learned()
    scope = Scope(columns.values, columns.size, specification.env, learned, Stage.ALL, known)
    frame = model_frame(specification, columns, scope)
    design = learn_design(specification, frame, learned, known=known)
    design.absorbed, frame.absorbed_codes = absorbed_factors(design.terms, frame.variables)
    return design, frame


def learn_design(
    specification: Specification,
    frame: ModelFrame,
    learned: Learned,
    drop_unused: bool = True,
    known: Collection[str] = (),
) -> Design:
    """Learn each predictor's columns from the frame. `known` has the names of all the table's columns, read or not."""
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
            variables[text] = _categories(text, value, specification, drop_unused)
        elif isinstance(value, Numbers):
            variables[text] = ONE_COLUMN if value.width == 1 else Covariate(_column_names(value))
            if text in terms.self_crossed:
                warn(f"In a formula, {text} crossed with itself is only {text}. For its square, write I({text}^2).")
    responses = _response_names(specification, frame.response)
    templates = {name: template_of(value) for name, value in frame.columns.values.items()}
    return _within_limit(Design(specification, variables, responses, learned, templates))


def _response_names(specification: Specification, response: Numbers | None) -> tuple[str, ...]:
    """Name each column of the response. A name is blank where a formula's matrix gives none."""
    node = specification.terms.response
    if node is None or response is None:
        return ()
    names = (response.names or ("",) * response.width) if response.width > 1 else (label(node),)
    return tuple(name or f"y{j}" for j, name in enumerate(names, 1)) if specification.matrix_columns else names


def _column_names(value: Numbers) -> tuple[str, ...]:
    return value.names or tuple(str(j) for j in range(1, value.width + 1))


def template_of(value: Value) -> Value:
    """Return an empty value of the same kind, to check new rows against."""
    if isinstance(value, Numbers) and value.kind == "number" and value.values.ndim == 1:
        return NO_NUMBERS
    if isinstance(value, Numbers):
        return Numbers(np.empty((0, *value.values.shape[1:])), value.kind, value.names, value.zone)
    return Factor(NO_CODES, () if value.text else value.levels, value.order, value.ordered, value.text)


def check_unread_names(specification: Specification, known: Collection[str]) -> None:
    """Refuse a subtracted name that is unknown. It is never read, so a slip would leave its column in the model."""
    namespaces = (known, specification.env, CONSTANTS, NAMES)
    for variable in specification.terms.subtracted:
        for node in walk(variable):
            if isinstance(node, Name) and not any(node.name.removeprefix("contr.") in names for names in namespaces):
                raise no_such_column(node, known)


def _check_contrast_names(specification: Specification, frame: ModelFrame, known: Collection[str]) -> None:
    """Refuse contrasts for what is no factor. One dict may serve several models, so it may name an unused column."""
    terms = specification.terms
    left_out = set(known).difference(*map(names_in, terms.predictors.values()))
    factors = [text for text in terms.predictors if is_categorical(frame.variables[text])]
    spellings = {spelling for text in factors for spelling in (text, label(terms.variables[text]))}
    for name in specification.contrasts.by_name:
        if name not in spellings and name not in left_out:
            hint = did_you_mean(name, [*factors, *sorted(left_out)])
            hint = hint or f" Its factors are: {first_few(factors) or 'none'}."
            raise LmpyError(f"contrasts names {name!r}, which is not a factor in the model.{hint}")


def is_categorical(value: Value) -> bool:
    """Say whether a predictor is coded as a factor, as text, categories and logicals are."""
    return isinstance(value, Factor) or (value.kind == "logical" and value.values.ndim == 1)


def _within_limit(design: Design) -> Design:
    """Return the design itself, after refusing one with too many columns."""
    if sum(design.widths) > MAX_COLUMNS:
        widest = int(np.argmax(design.widths))
        raise DataError(
            f"The model has {sum(design.widths):,} columns, of which {design.terms.labels[widest]} makes "
            f"{design.widths[widest]:,}. The limit is {MAX_COLUMNS:,}. Merge levels, or drop the term."
        )
    return design


def refuse_too_many_levels(text: str, levels: int) -> None:
    if levels > MAX_COLUMNS:
        raise DataError(
            f"{text} has {levels:,} levels, and the limit is {MAX_COLUMNS:,} columns. "
            f"If it only identifies the rows, leave it out, as in y ~ . - {text}. "
            f"For an effect of each level, absorb it, as in y ~ x | {text}."
        )


def _categories(text: str, value: Value, specification: Specification, drop_unused: bool) -> Categories:
    """Learn a factor's levels, and choose its contrasts."""
    factor = factor_of(value)
    node = specification.terms.variables[text]
    # R keeps both levels of a logical, so one that is always TRUE is aliased rather than refused.
    used = factor.without_unused() if drop_unused and isinstance(value, Factor) else factor
    if used.text and (isinstance(node, Name) or text.startswith("I(")):  # Any other call made text on purpose.
        check_text(used, text)
    refuse_too_many_levels(text, len(used.levels))
    levels = used.sorted_levels
    if len(levels) < 2:
        raise DataError(
            f"{text} has only the level {first_few(levels)} in the rows being fitted, so there is nothing to "
            "compare it with. Leave it out of the formula, or widen the subset."
        )
    contrast = _contrast_for(text, factor, levels, specification)
    declared = factor.levels if factor.order == "declared" else levels
    source = Factor(NO_CODES, declared, ordered=factor.ordered, contrast=factor.contrast)
    return Categories(levels, contrast, source, logical=value is not factor)


def _contrast_for(text: str, factor: Factor, levels: tuple[str, ...], specification: Specification) -> Contrast:
    """Choose the contrast that contrasts= names for a factor, or else that of C(), or else the default for its kind."""
    option = specification.contrasts
    in_formula = factor.contrast
    if in_formula is not None and len(levels) < len(factor.levels):
        warn(f"The contrasts in {text} are not used, because some of its levels are not in the rows being fitted.")
        in_formula = None
    by_name = option.by_name.get(text) or option.by_name.get(label(specification.terms.variables[text]))
    contrast = by_name or in_formula or (option.ordered if factor.ordered else option.unordered)
    if contrast.custom is not None:
        try:
            contrast.matrix(levels)
        except DataError as error:
            raise DataError(f"The contrasts for {text} do not fit. {error}") from None
    return contrast


def with_levels(design: Design, levels: Mapping[str, Collection[str]]) -> Design:
    """Return the design for rows that use other sets of the declared levels."""
    changed = {}
    for text, factor in design.factors.items():
        if not factor.logical and set(levels[text]) != set(factor.levels):
            codes = np.flatnonzero([level in levels[text] for level in factor.source.levels])
            changed[text] = _categories(text, replace(factor.source, codes=codes), design.specification, True)
    return _within_limit(replace(design, variables=design.variables | changed)) if changed else design
