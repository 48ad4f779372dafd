"""A fit's own covariance in a file, where that is not the classical one. See `inference/saved.py`."""

import math
from typing import Any

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.limits import MAX_SAVED_VCOV
from lmpy.covariance.covariance import Covariance, Sandwich
from lmpy.covariance.given import GivenCovariance
from lmpy.covariance.saved import SavedCR2, SavedSandwiches
from lmpy.covariance.support import Support
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.inference.estimates import coefficient_factor
from lmpy.storage.fields import Field, Record, unless_none, write_matrix, write_number, write_vector


def _write_sandwich(sandwich: Any) -> Record:
    return {
        "sigma": write_number(sandwich.sigma),
        "parts": [{"weight": write_number(weight), "root": write_matrix(root)} for weight, root in sandwich.parts],
        "noise": write_number(sandwich.noise),
        "rounding": write_matrix(sandwich.rounding) if isinstance(sandwich, GivenCovariance) else None,
    }


def _read_sandwich(field: Field, rank: int, shared: dict[str, Any], coefficient_df: Any) -> Sandwich:
    parts = [(x["weight"].number(False), x["root"].matrix(rank, rank, False)) for x in field["parts"].items()]
    field["parts"].require(1 <= len(parts) <= 7, "a list of one to seven")
    own: Record = shared | {
        "sigma": field["sigma"].number(False),
        "parts": tuple(parts),
        "noise": field["noise"].number(),
    }
    field["noise"].require(0 <= own["noise"] * abs(own["noise"]) < math.inf, "zero or more, with a finite square")
    if (rounding := field["rounding"].optional(Field.matrix, rank, rank)) is not None:
        return GivenCovariance(**own, rounding=rounding)
    return Sandwich(**own) if coefficient_df is None else SavedCR2.of(Sandwich(**own), coefficient_df)


def _write_support(support: Support, factor: Array) -> Record:
    """Write no cluster's shares, which could give away its rows, but only what they say of the coefficients."""
    return {
        "lone_axes": unless_none(write_matrix, support.lone),
        "cluster_dummies": list(support.dummies),
        "few_clusters": sorted({*support.few, *np.flatnonzero(support.rests_on_few(factor)).tolist()}),
    }


def _read_support(field: Field, fit: LeastSquaresFit, unit: str) -> Support:
    p = fit.solution.predictors
    return Support(
        field["lone_axes"].optional(Field.matrix, None, fit.solution.rank),
        unit,
        dummies=tuple(field["cluster_dummies"].indices(p).tolist()),
        few=tuple(field["few_clusters"].indices(p).tolist()),
    )


def write_covariance(fit: LeastSquaresFit, covariance: Covariance) -> Record | None:
    if not fit.design.specification.is_robust:
        return None
    covariance, factor, responses = covariance.of_coefficients(), coefficient_factor(fit), len(fit.design.responses)
    each = [covariance.of_response(fit.response(j), j) for j in range(responses)] if responses > 1 else [covariance]
    has_matrix = responses > 1 and len(factor) * responses <= MAX_SAVED_VCOV
    return {
        "notes": list(covariance.notes),
        "df": int(covariance.df),
        "clusters": unless_none(int, covariance.clusters),
        "coefficient_df": write_vector(covariance.degrees_of_freedom(factor)) if each[0].df_varies else None,
        "sandwiches": list(map(_write_sandwich, each)),
        "standard_errors": write_matrix(covariance.standard_errors(factor)) if responses > 1 else None,
        "matrix": write_matrix(covariance.matrix(factor)) if has_matrix else None,
        "why_no_matrix": covariance.why_no_matrix,
        "support": _write_support(covariance.support, factor),
    }


def read_covariance(field: Field, fit: LeastSquaresFit) -> Covariance:
    p, m = fit.solution.predictors, len(fit.design.responses)
    notes, clusters = field["notes"].texts(), field["clusters"].optional(Field.integer, 2)
    field["notes"].require(notes, "a list of one or more")
    shared: dict[str, Any] = {"df": field["df"].integer(), "notes": notes, "clusters": clusters}
    field["df"].require(shared["df"] == (clusters - 1 if clusters else fit.df_residual), "that of the fit or clusters")
    unit = "cluster" if clusters else "row"
    shared["support"] = field.since(2, "support").optional(_read_support, fit, unit) or Support()
    shared["why_no_matrix"] = field.since(2, "why_no_matrix").optional(Field.text)
    df = field["coefficient_df"].optional(Field.vector, p, False)
    each = tuple(_read_sandwich(entry, fit.solution.rank, shared, df) for entry in field["sandwiches"].items(m))
    if m == 1:
        return each[0]
    errors = field["standard_errors"].matrix(p, m, False)
    matrix = field["matrix"].optional(Field.matrix, p * m, p * m, False)
    shared["notes"] = each[0].notes
    return SavedSandwiches(fit.sigmas, **shared, each=each, errors=errors, whole=matrix)
