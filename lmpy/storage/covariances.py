"""A fit's own covariance in a file, where that is not the classical one. See `covariance/saved.py`."""

import math
from typing import Any, NamedTuple

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.limits import MAX_SAVED_VCOV
from lmpy.covariance.covariance import Covariance, Sandwich
from lmpy.covariance.given import GivenCovariance
from lmpy.covariance.saved import SavedCR2, SavedSandwiches
from lmpy.covariance.support import Support
from lmpy.fit.fit import Fit
from lmpy.inference.estimates import coefficient_factor
from lmpy.storage.designs import m, p
from lmpy.storage.fields import (
    ANY_NUMBER,
    NUMBER,
    TEXT,
    Field,
    Reading,
    either,
    integer,
    list_of,
    matrix,
    optional,
    positions,
    present_if,
    record,
    texts,
    vector,
)


class Written(NamedTuple):
    """A covariance to write, with that of each response alone, and the factor F that gives the coefficients'."""

    covariance: Covariance
    by_response: list[Covariance]
    factor: Array

    @classmethod
    def of(cls, fit: Fit, covariance: Covariance) -> "Written | None":
        """Return what is written of a fit's own covariance. The classical one follows from the fit, and is not."""
        if not fit.design.specification.is_robust:
            return None
        covariance = covariance.of_coefficients()
        by_response = [covariance]
        if fit.is_multivariate:
            step = fit.weighted_step("save()")
            by_response = [covariance.of_response(step.response(j), j) for j in range(len(fit.design.responses))]
        return cls(covariance, by_response, coefficient_factor(fit))

    def coefficient_df(self) -> Array | None:
        """Return each coefficient's degrees of freedom, if they differ."""
        return self.covariance.degrees_of_freedom(self.factor) if self.by_response[0].df_varies else None

    def standard_errors(self) -> Array | None:
        """Return the coefficients' standard errors, if there are several responses."""
        return self.covariance.standard_errors(self.factor) if len(self.by_response) > 1 else None

    def whole_matrix(self) -> Array | None:
        """Return the covariance of the coefficients of several responses, unless it is too large."""
        responses = len(self.by_response)
        is_written = responses > 1 and len(self.factor) * responses <= MAX_SAVED_VCOV
        return self.covariance.matrix(self.factor) if is_written else None

    def why_no_matrix(self) -> str | None:
        """Return any reason that `vcov()` is undefined, without the labels of the rows that cause it."""
        why = self.covariance.why_no_matrix
        if why and not self.covariance.clusters:
            return "This covariance divides by 1 − leverage, and the fit passes exactly through some rows. Use 'HC1'."
        return why

    def support(self) -> Support:
        """Return what the clusters' shares say of the coefficients. The shares themselves could give away rows."""
        support = self.covariance.support
        few = {*support.few, *np.flatnonzero(support.rests_on_few(self.factor)).tolist()}
        return Support(support.lone, dummies=support.dummies, few=tuple(sorted(few)))


def _rank(r: Reading) -> int:
    return int(r.solution.rank)


PART = record(
    Field("weight", ANY_NUMBER, lambda part: part[0]),
    Field("root", matrix(_rank, _rank, finite=False), lambda part: part[1]),
    build=lambda r: (r.weight, r.root),
)
SANDWICH = record(
    Field("sigma", ANY_NUMBER),
    Field("parts", list_of(PART).where(lambda parts, r: 1 <= len(parts) <= 7, "a list of one to seven")),
    Field("noise", NUMBER.where(lambda x, r: 0 <= x * abs(x) < math.inf, "zero or more, with a finite square")),
    Field("rounding", optional(matrix(_rank, _rank)), lambda x: x.rounding if isinstance(x, GivenCovariance) else None),
)
COEFFICIENTS = positions(p).converted(lambda places, r: tuple(places.tolist()))
SUPPORT = record(
    Field("lone_axes", optional(matrix(None, _rank)), "lone"),
    Field("cluster_dummies", COEFFICIENTS, "dummies"),
    Field("few_clusters", COEFFICIENTS, "few"),
    build=lambda r: Support(unit="cluster" if r.clusters else "row", **r.attributes()),
)
# The df are infinite where a kind of fit knows its dispersion.
DF = either(integer(), ANY_NUMBER, math.isfinite, lambda json, r: json != "Infinity")
STANDARD_ERRORS = present_if(lambda r: m(r) > 1, matrix(p, m, finite=False), "for one response")
WHOLE_MATRIX = matrix(lambda r: p(r) * m(r), lambda r: p(r) * m(r), finite=False)
COVARIANCE = record(
    Field("notes", texts().where(lambda notes, r: notes, "a list of one or more"), "covariance.notes"),
    Field("df", DF, "covariance.df"),
    Field("clusters", optional(integer(2)), "covariance.clusters"),
    Field("coefficient_df", optional(vector(p, finite=False)), Written.coefficient_df),
    Field("sandwiches", list_of(SANDWICH, m), "by_response"),
    Field("standard_errors", STANDARD_ERRORS, Written.standard_errors),
    Field("matrix", optional(WHOLE_MATRIX), Written.whole_matrix),
    Field("why_no_matrix", optional(TEXT), Written.why_no_matrix, since=2),
    Field("support", optional(SUPPORT), Written.support, since=2),
)


def _sandwich(r: Reading, shared: dict[str, Any]) -> Sandwich:
    """Build the covariance of one response, with the attributes that all the responses share."""
    if r.rounding is not None:
        return GivenCovariance(**shared, **r.attributes(), rounding=r.rounding)
    sandwich = Sandwich(**shared, **r.attributes())
    return sandwich if r.coefficient_df is None else SavedCR2.of(sandwich, r.coefficient_df)


def loaded_covariance(r: Reading, fit: Fit) -> Covariance:
    """Build the covariance from its record, once the fit that it belongs to is built."""
    df = r.clusters - 1 if r.clusters else fit.test_df
    r.require("df", r.df == df or r.df == fit.test_df == math.inf, "that of the fit or clusters")
    shared: dict[str, Any] = {name: getattr(r, name) for name in ("df", "notes", "clusters", "why_no_matrix")}
    shared["support"] = r.support or Support()
    by_response = tuple(_sandwich(entry, shared) for entry in r.sandwiches)
    if not fit.is_multivariate:
        return by_response[0]
    shared["notes"] = by_response[0].notes
    return SavedSandwiches(fit.sigmas, **shared, each=by_response, errors=r.standard_errors, whole=r.matrix)
