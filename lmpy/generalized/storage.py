"""The file of a generalised model: its last weighted step, its family, and what it knows of its misfit."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError
from lmpy.covariance.covariance import Covariance
from lmpy.generalized.families import FAMILIES, Family, family_named
from lmpy.generalized.fit import GeneralizedFit, Misfit
from lmpy.generalized.links import LINKS
from lmpy.generalized.response import read_response
from lmpy.generalized.separation import AbsorbedLimit, Limit
from lmpy.storage.designs import m, p
from lmpy.storage.fields import (
    ANY_NUMBER,
    FLAG,
    TEXT,
    Field,
    Kind,
    Reading,
    Size,
    choice,
    instance,
    integer,
    list_of,
    matrix,
    optional,
    present_if,
    record,
    vector,
)
from lmpy.storage.fits import SOLUTION_FIELDS, Saved, fit_record, save_record
from lmpy.storage.solutions import levels_with_weight

# The most separated rows that a file may give away.
MAX_EDGES = 1000

NOT_NEGATIVE = ANY_NUMBER.where(lambda x, r: not x < 0, "zero or more")


def _family(r: Reading) -> Family:
    family = family_named(r.type, r.link)
    return family if family.theta is None else replace(family, theta=r.theta, theta_error=r.theta_error)


FAMILY = record(
    Field("type", choice(FAMILIES), "name"),
    Field("link", choice(LINKS), "link.name"),
    Field("theta", ANY_NUMBER.where(lambda x, r: x > 0, "positive"), only_for=["negative.binomial"]),
    Field("theta_error", NOT_NEGATIVE, only_for=["negative.binomial"]),
    build=_family,
)
MISFIT = record(
    Field("deviance", NOT_NEGATIVE),
    Field("loglik", ANY_NUMBER),
    Field("pearson", NOT_NEGATIVE),
    Field("pearson_df", integer(0, lambda r: r.rows.rows)),
    Field("iterations", integer()),
    build=instance(Misfit),
)


# The limit under separation.


def _edges(cone: Array) -> Array:
    """Return the rows that are not positive sums of others. They alone decide a sign, and the rest stay private."""
    edges = cone[:0]
    left = cone[np.random.default_rng(0).permutation(len(cone))]
    while len(left):
        parts = _parts(left[0], edges)
        if parts is None:
            edges = np.vstack([edges, left[0]])
            left = left[1:]
            if len(edges) > MAX_EDGES:
                raise LmpyError(f"Under this separation its predictions need more than {MAX_EDGES:,} of its rows.")
        else:  # Many other rows are sums of the same parts.
            shares = np.maximum(left[1:] @ np.linalg.pinv(parts), 0.0)
            left = left[1:][~_is_near(shares @ parts, left[1:])]
    for i in reversed(range(len(edges))):
        others = np.delete(edges, i, axis=0)
        if _parts(edges[i], others) is not None:
            edges = others
    return edges


def _parts(row: Array, rows: Array) -> Array | None:
    """Return a few of the `rows` of which this one is a positive sum, or None if there are none."""
    from scipy import optimize  # Slow to import.

    if not rows.size:
        return None
    try:
        shares = optimize.nnls(rows.T, row)[0]
    except (RuntimeError, np.linalg.LinAlgError):  # To keep a row that is not needed changes no answer.
        return None
    return rows[shares > 0] if _is_near(shares @ rows, row) else None


def _is_near(a: Array, rows: Array) -> Array:
    return np.abs(a - rows).max(axis=-1) <= 1e-12 * np.abs(rows).max(axis=-1)


def _needed_limit(saved: Saved) -> Limit | None:
    """Return any limit, with only the rows that it needs and the absorbed levels that are saved."""
    fit = saved.fit
    assert isinstance(fit, GeneralizedFit)
    if fit.limit is None:
        return None
    levels = fit.limit.levels
    if levels is not None:
        used = np.concatenate(levels_with_weight(fit))
        anchor_levels = np.append(np.cumsum(used) - 1, -1)[levels.anchor_levels]
        levels = levels._replace(
            sides=levels.sides[used], directions=levels.directions[used], anchor_levels=anchor_levels
        )
    return replace(fit.limit, cone=_edges(fit.limit.cone) if fit.has_rows else fit.limit.cone, levels=levels)


def _levels(r: Reading) -> int:
    return sum(factor.size for factor in r.design.absorbed)


def _limit(r: Reading) -> Limit:
    free = r.directions.shape[1] + (r.levels.directions.shape[1] if r.levels else 0)
    r.require("cone", r.cone.shape[1] == free, "as wide as the directions are many")
    r.require("levels", not r.levels or r.levels.anchors.shape[1] == free, "of anchors as wide as the cone")
    return instance(Limit)(r)


def _sides(size: Size) -> Kind:
    return vector(size).where(lambda x, r: np.isin(x, (-1, 0, 1)).all(), "a list of -1, 0 and 1")


ANCHOR_LEVELS = matrix(None, lambda r: len(r.design.absorbed)).where(
    lambda x, r: np.isin(x, np.arange(-1, _levels(r))).all(), "of levels or -1"
)
ABSORBED_LIMIT = record(
    Field("sides", _sides(_levels)),
    Field("directions", matrix(_levels)),
    Field("anchor_levels", ANCHOR_LEVELS.converted(lambda x, r: x.astype(np.intp))),
    Field("anchors", matrix(lambda r: len(r.anchor_levels))),
    Field("anchor_sides", _sides(lambda r: len(r.anchor_levels))),
    build=instance(AbsorbedLimit),
)
LIMIT = record(
    Field("observations", integer(lambda r: r.solution.nobs, lambda r: r.rows.rows), "nobs"),
    Field("parameters", integer(0, lambda r: p(r) + _levels(r))),
    Field("exact_rows", integer(1, lambda r: r.observations)),
    Field("coefficients", vector(p, finite=False), "coef"),
    Field("diverging", list_of(FLAG, p).converted(lambda flags, r: np.array(flags, bool))),
    Field("directions", matrix(p)),
    Field("cone", matrix()),
    Field("levels", present_if(_levels, ABSORBED_LIMIT, "where nothing is absorbed")),
    build=_limit,
)


def _generalized_fit(r: Reading) -> GeneralizedFit:
    r.require("design", m(r) == 1, "that of one response")
    r.design.specification.read_response = partial(read_response, r.family)
    return GeneralizedFit(
        r.design,
        r.absorbed or r.solution,
        r.solver,
        r.rows,
        family=r.family,
        misfit=r.misfit,
        known_null_deviance=r.null_deviance,
        event=r.event,
        limit=r.limit,
    )


GENERALIZED = fit_record(
    SOLUTION_FIELDS,
    [
        Field("family", FAMILY, "fit.family"),
        Field("event", optional(TEXT), "fit.event"),
        Field("misfit", MISFIT, "fit.misfit"),
        Field("null_deviance", NOT_NEGATIVE, "fit.null_deviance"),
        Field("limit", optional(LIMIT), _needed_limit),
    ],
    _generalized_fit,
)


def save_generalized(path: Path, fit: GeneralizedFit, covariance: Covariance) -> None:
    """Write a fit from `glm` or `bigglm`."""
    save_record(path, GENERALIZED, fit.design.specification.function, fit, covariance)
