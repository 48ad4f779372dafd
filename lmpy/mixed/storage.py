"""The file of a mixed model: the whitened solution, each random term with its effects, and what gives the df."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lmpy.common.blas import Array
from lmpy.data.values import Factor
from lmpy.design.absorbed import AbsorbedFactor
from lmpy.design.design import Design, Variable
from lmpy.fit.totals import ResidualSummary
from lmpy.formula.terms import expand, grouping
from lmpy.mixed.fit import MixedFit
from lmpy.mixed.satterthwaite import Satterthwaite
from lmpy.mixed.summary import scaled_quartiles
from lmpy.mixed.terms import RandomTerm
from lmpy.storage.designs import ABSORBED_LEVELS, CODING, EXPRESSION, POSITIVE, m
from lmpy.storage.fields import FLAG, NUMBER, TEXT, Field, Reading, integer, list_of, matrix, record, texts, vector
from lmpy.storage.fits import Saved, fit_record, save_record
from lmpy.storage.solutions import SOLUTION


class FittedTerm(NamedTuple):
    """A random term, the covariance of a level's effects, and every level's effects."""

    term: RandomTerm
    covariance: Array
    modes: Array


def _fitted_terms(saved: Saved) -> list[FittedTerm]:
    fit = saved.fit
    assert isinstance(fit, MixedFit)
    return list(map(FittedTerm, fit.random, fit.covariances, fit.modes))


def _codings(fitted: FittedTerm) -> list[Variable]:
    """Return how each variable before the bar is coded, without the levels that were only declared."""
    design = fitted.term.design
    factors = {
        text: replace(factor, source=replace(factor.source, levels=factor.levels, contrast=None))
        for text, factor in design.factors.items()
    }
    return [factors.get(text, design.variables[text]) for text in design.terms.predictors]


def _levels(fitted: FittedTerm) -> AbsorbedFactor:
    """Return the grouping, without the labels of levels that were not fitted."""
    group = fitted.term.group
    return replace(group, values=tuple(x.without_unused() if isinstance(x, Factor) else x for x in group.values))


def _fitted_term(r: Reading) -> FittedTerm:
    fixed: Design = r.design
    terms = expand(r.text)
    variables = {node.text: node for node in r.variables}
    r.require("variables", list(variables) == list(terms.predictors), "those of the text")
    r.require("text", not (terms.response or terms.offsets or terms.absorbed or terms.random), "a sum of effects")
    r.require("levels", len(r.levels) == len(r.by), "a column for each grouping variable")
    specification = replace(fixed.specification, terms=replace(terms, variables=variables), row_options={})
    design = replace(fixed, specification=specification, variables=dict(zip(variables, r.codings)), responses=())
    is_as_wide = sum(design.widths) + terms.intercept == len(r.column_names)
    r.require("column_names", is_as_wide and design.names == r.column_names, "those that the terms and levels give")
    return FittedTerm(RandomTerm(r.name, AbsorbedFactor(r.group, r.levels), design, r.by), r.covariance, r.effects)


def _width(r: Reading) -> int:
    return len(r.column_names)


def _is_covariance(a: Array, r: Reading) -> bool:
    """Tell whether a matrix is symmetric, and gives no combination a negative variance beyond rounding."""
    sd = np.sqrt(np.abs(a.diagonal()))
    sd = np.where(sd > 0, sd, 1.0)
    with np.errstate(over="ignore"):
        scaled = a / sd / sd[:, None]
    is_bounded = np.abs(scaled).max() < 2
    return bool(is_bounded and np.allclose(scaled, scaled.T) and np.linalg.eigvalsh(scaled).min() > -1e-8)


RANDOM_TERM = record(
    Field("name", TEXT, "term.name"),
    Field("text", TEXT, "term.design.terms.text"),
    Field("variables", list_of(EXPRESSION), lambda fitted: fitted.term.design.terms.predictors.values()),
    Field("codings", list_of(CODING, lambda r: len(r.variables)), _codings),
    Field("column_names", texts().where(lambda names, r: names, "a list of one or more"), "term.design.names"),
    Field("group", TEXT, "term.group.name"),
    Field("by", list_of(EXPRESSION), "term.by"),
    Field("levels", ABSORBED_LEVELS, _levels),
    Field("covariance", matrix(_width, _width).where(_is_covariance, "a covariance matrix")),
    Field("effects", matrix(lambda r: len(r.levels[0]), _width), "modes"),
    build=_fitted_term,
)


def _rank(r: Reading) -> int:
    return int(r.solution.rank)


def _satterthwaite(r: Reading) -> Satterthwaite:
    return Satterthwaite.from_slopes(r.sigma, r.df, np.reshape(r.slopes, (len(r.slopes), _rank(r), _rank(r))))


SATTERTHWAITE = record(
    Field("df", integer(1, lambda r: r.solution.nobs)),
    Field("slopes", list_of(matrix(_rank, _rank))),
    build=_satterthwaite,
)


def _mixed_fit(r: Reading) -> MixedFit:
    design = r.design
    r.require("design", m(r) == 1 and not design.absorbed, "that of one response, with nothing absorbed")
    r.require("design", not design.specification.is_robust, "without a robust covariance")
    terms = [fitted.term for fitted in r.random]
    used = {node.text for term in terms for node in (*term.design.terms.nodes, *map(grouping, term.by))}
    r.require("random", terms and used == {node.text for node in design.terms.carried}, "the formula's random terms")
    return MixedFit(
        design,
        r.solution,
        r.solver,
        r.rows,
        ResidualSummary(r.scaled_quartiles[:, None] * r.sigma),
        written=expand(design.terms.text).random,
        reml=r.reml,
        random=terms,
        covariances=[fitted.covariance for fitted in r.random],
        modes=[fitted.modes for fitted in r.random],
        residual_sd=r.sigma,
        loglik=r.loglik,
        is_singular=r.is_singular,
        covariance=r.satterthwaite,
    )


MIXED = fit_record(
    [Field("solution", SOLUTION, "fit")],
    [
        Field("reml", FLAG, "fit.reml"),
        Field("sigma", POSITIVE, "fit.sigma"),
        Field("loglik", NUMBER, "fit.loglik"),
        Field("is_singular", FLAG, "fit.is_singular"),
        Field("random", list_of(RANDOM_TERM), _fitted_terms),
        Field("satterthwaite", SATTERTHWAITE, "fit.covariance"),
        Field("scaled_quartiles", vector(5), lambda saved: scaled_quartiles(saved.fit)),
    ],
    _mixed_fit,
)


def save_mixed(path: Path, fit: MixedFit) -> None:
    """Write a fit from `lmer`."""
    save_record(path, MIXED, "lmer", fit, fit.covariance)
