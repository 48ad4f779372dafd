"""A design in a file: the options of the call, the kinds of the columns, and how each variable is coded."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lmpy.common.limits import MAX_COLUMNS
from lmpy.data.values import Factor, Value
from lmpy.design.absorbed import AbsorbedFactor
from lmpy.design.design import LOGICAL_LEVELS, ONE_COLUMN, Categories, Covariate, Design, Variable
from lmpy.design.learning import NO_CODES
from lmpy.design.specification import Contrasts, MatrixColumn, Specification
from lmpy.design.vcov import WAYS, refuse_clusters
from lmpy.formula.syntax import label, name_node
from lmpy.formula.terms import Terms
from lmpy.storage.fields import Field, Record, unless_none
from lmpy.storage.formulas import read_expression, read_learned, read_terms, write_learned, write_terms
from lmpy.storage.values import CONTRASTS, read_contrast, read_value, write_contrast, write_value
from lmpy.typing import GivenMatrix, NeweyWest, VcovChoice

ROW_OPTIONS = ("subset", "weights", "offset")


def _write_vcov(vcov: VcovChoice) -> Record | None:
    if isinstance(vcov, NeweyWest):
        given = {key: {"column": each if isinstance(each, str) else None} for key, each in vcov.columns.items()}
        return {"type": "Newey-West", "lag": vcov.lag, "time": given.get("time"), "unit": given.get("unit")}
    return None if vcov is None else {"type": "matrix" if isinstance(vcov, GivenMatrix) else vcov}


def _read_vcov(field: Field) -> Any:
    """The option, for the printed call. An array that it had comes back empty."""

    def column(given: Field) -> Any:
        return () if given["column"].value is None else given["column"].text()

    kind = field["type"].choice(["iid", "HC0", "HC1", "HC2", "HC3", "HC4", "Newey-West", "matrix"])
    if kind == "Newey-West":
        return NeweyWest(field["lag"].integer(), field["time"].optional(column), field["unit"].optional(column))
    return GivenMatrix(np.empty((0, 0)), None, None) if kind == "matrix" else kind


def _write_options(specification: Specification) -> Record:
    def option(key: str) -> Record | None:
        node = specification.row_options.get(key)
        return None if node is None else {"expression": None if specification.is_array(key) else node.span.typed}

    contrasts = specification.contrasts
    return {key: option(key) for key in ROW_OPTIONS} | {
        "cluster": list(map(option, specification.ways)),
        "vcov": _write_vcov(specification.vcov),
        "na_action": specification.na_action,
        "contrasts": {
            "unordered": contrasts.unordered.name,
            "ordered": contrasts.ordered.name,
            "by_factor": [{"name": name, **write_contrast(each)} for name, each in contrasts.by_name.items()],
        },
    }


def _read_specification(field: Field, functions: Mapping[str, object]) -> Specification:
    options = field["options"]
    ways, contrasts, vcov = options["cluster"].items(), options["contrasts"], options["vcov"].optional(_read_vcov)
    options["cluster"].require(len(ways) <= len(WAYS), "a list of at most three ways")
    if ways:
        refuse_clusters(vcov)
    given = {key: options[key] for key in ROW_OPTIONS if options[key].value is not None} | dict(zip(WAYS, ways))
    nodes = {key: each["expression"].optional(read_expression) or name_node(f"({key})") for key, each in given.items()}
    defaults = Contrasts.of([contrasts[key].choice(CONTRASTS) for key in ("unordered", "ordered")])
    by_name = {name: read_contrast(each) for name, each in contrasts["by_factor"].named().items()}
    constants = {name: read_value(each) for name, each in field["constants"].named().items()}
    matrix = [MatrixColumn(x["name"].text(), x["variable"].optional(Field.text)) for x in field["bare_matrix"].items()]
    return Specification(
        read_terms(field["formula"]),
        nodes,
        options["na_action"].choice(["omit", "exclude", "fail"]),
        Contrasts(defaults.unordered, defaults.ordered, by_name),
        constants | {name: functions[name] for name in field["functions"].texts()},
        vcov,
        tuple(matrix),
    )


def _write_variable(variable: Variable) -> Record:
    if isinstance(variable, Covariate):
        return {"type": "numeric", "suffixes": list(variable.suffixes)}
    return {
        "type": "logical" if variable.logical else "factor",
        "levels": list(variable.levels),
        "declared_levels": list(variable.source.levels),
        "ordered": bool(variable.source.ordered),
        "contrast": write_contrast(variable.contrast),
        "declared_contrast": unless_none(write_contrast, variable.source.contrast),
    }


def _read_variable(field: Field) -> Variable:
    kind = field["type"].choice(["numeric", "factor", "logical"])
    if kind == "numeric":
        field["suffixes"].require(suffixes := field["suffixes"].texts(), "a list with an entry for each column")
        return ONE_COLUMN if suffixes == ("",) else Covariate(suffixes)
    levels, declared = field["levels"].levels(), field["declared_levels"].levels()
    field["levels"].require(2 <= len(levels) <= MAX_COLUMNS and set(levels) <= set(declared), "some declared levels")
    field["levels"].require(kind == "factor" or levels == LOGICAL_LEVELS, "FALSE and TRUE")
    contrast, own = read_contrast(field["contrast"]), field["declared_contrast"].optional(read_contrast)
    field["contrast"].require(contrast.base < len(levels) and contrast.suffixes(levels), "a coding of the levels")
    if contrast.custom is not None:
        contrast.matrix(levels)  # It refuses other rows than these.
    source = Factor(NO_CODES, declared, ordered=field["ordered"].flag(), contrast=own)
    return Categories(levels, contrast, source, kind == "logical")


def _read_absorbed(field: Field, terms: Terms) -> tuple[AbsorbedFactor, ...]:
    factors = []
    for term, entry in zip(terms.absorbed, field.items(len(terms.absorbed))):
        values = tuple(map(read_value, entry.items(len(term))))
        is_whole = all(not x.missing().any() and (isinstance(x, Factor) or x.width == 1) for x in values)
        entry.require(is_whole and {*map(len, values)} == {len(values[0])} - {0}, "columns of one length, with no gaps")
        factors.append(AbsorbedFactor(":".join(map(label, term)), values))
        entry.require(AbsorbedFactor.of("", values)[0].size == len(values[0]), "levels that all differ")
    return tuple(factors)


def _write_named(values: Mapping[str, Any]) -> list[Record]:
    return [{"name": name, **write_value(value)} for name, value in values.items() if isinstance(value, Value)]


def write_design(design: Design) -> Record:
    specification = design.specification
    return {
        "formula": write_terms(design.terms),
        "options": _write_options(specification),
        "constants": _write_named(specification.env),
        "functions": sorted(name for name, each in specification.env.items() if callable(each)),
        "data_columns": _write_named(design.templates),
        "learned": write_learned(design.learned),
        "codings": [_write_variable(design.variables[text]) for text in design.terms.predictors],
        "absorbed_levels": [list(map(write_value, factor.values)) for factor in design.absorbed],
        "bare_matrix": [{"name": each.name, "variable": each.variable} for each in specification.matrix_columns],
        "response_names": list(design.responses),
        "column_names": list(design.names),
    }


def read_design(field: Field, functions: Mapping[str, object]) -> Design:
    specification = _read_specification(field, functions)
    terms, names = specification.terms, field["column_names"].texts()
    variables = dict(zip(terms.predictors, map(_read_variable, field["codings"].items(len(terms.predictors)))))
    templates = {name: read_value(each) for name, each in field["data_columns"].named().items()}
    field["data_columns"].require(not any(map(len, templates.values())), "columns with no rows")
    field["response_names"].require(responses := field["response_names"].texts(), "a list of one or more")
    learned = read_learned(field["learned"], [*terms.nodes, *specification.row_options.values()])
    absorbed = _read_absorbed(field["absorbed_levels"], terms)
    design = Design(specification, variables, responses, learned, templates, absorbed)
    # The count comes first, since a few factors can have more combinations than could be named.
    is_as_wide = sum(design.widths) == len(names) - terms.intercept <= MAX_COLUMNS
    field["column_names"].require(is_as_wide and design.names == names, "those that the terms and levels give")
    return design
