"""The robust covariances of a loaded fit, where they differ from those of the fit that was saved.

A `Sandwich` holds no rows, so most come back as they were. CR2 needs every cluster for the df of a new estimate, and
`Sandwiches` has every residual. These keep what those gave for the coefficients.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import warn
from lmpy.covariance.covariance import Covariance, Sandwich
from lmpy.fit.fit import rows_not_kept
from lmpy.fit.least_squares import LeastSquaresFit


@dataclass(frozen=True, kw_only=True)
class CoefficientCR2(Sandwich):
    """CR2 for the coefficients alone, with the Bell-McCaffrey df of each."""

    coefficient_df: Array
    df_varies: ClassVar[bool] = True

    def degrees_of_freedom(self, factor: Array) -> Array:
        return self.coefficient_df.copy()

    def joint_df(self, factor: Array) -> float:
        return self.df


@dataclass(frozen=True, kw_only=True)
class SavedCR2(Sandwich):
    """CR2 with G − 1 degrees of freedom, for any estimates but the coefficients."""

    coefficients: CoefficientCR2

    @classmethod
    def of(cls, sandwich: Sandwich, coefficient_df: Array) -> "SavedCR2":
        """Return a loaded sandwich together with the df that CR2 gave each coefficient."""
        fields: dict[str, Any] = vars(sandwich)
        notes = (
            *sandwich.notes[:-1],
            f"Tests on {sandwich.df} df: a saved fit has Bell-McCaffrey df only for coefficients",
        )
        return replace(cls(**fields, coefficients=CoefficientCR2(**fields, coefficient_df=coefficient_df)), notes=notes)

    def of_coefficients(self) -> Covariance:
        return self.coefficients


def warn_of_cluster_df(covariance: Covariance) -> None:
    """Warn that a loaded fit's intervals lack CR2's df, where they are shown without the covariance's notes."""
    if isinstance(covariance, SavedCR2):
        warn(
            f"These intervals have {covariance.df} df, the clusters less one, and may be too narrow. A saved fit has "
            "Bell-McCaffrey df only for its coefficients. For the others, use the fit that has its rows."
        )


@dataclass(frozen=True, kw_only=True)
class SavedSandwiches(Covariance):
    """A `Sandwich` for each of several responses.

    Attributes
    ----------
    errors, whole : the coefficients' standard errors; and their covariance across responses, unless it is too large.
    is_of_coefficients : whether the estimates that it is asked about are the coefficients.
    """

    each: tuple[Covariance, ...]
    errors: Array
    whole: Array | None
    is_of_coefficients: bool = False
    is_robust: ClassVar[bool] = True

    def of_coefficients(self) -> Covariance:
        each = tuple(sandwich.of_coefficients() for sandwich in self.each)
        return replace(self, each=each, notes=each[0].notes, is_of_coefficients=True)

    def of_response(self, fit: LeastSquaresFit, j: int) -> Covariance:
        return self.each[j]

    def degrees_of_freedom(self, factor: Array) -> Array:
        return self.each[0].degrees_of_freedom(factor)

    def standard_errors(self, factor: Array) -> Array:
        if self.is_of_coefficients:
            return self.errors.copy()
        return np.column_stack([sandwich.standard_errors(factor) for sandwich in self.each])

    def matrix(self, factor: Array) -> Array:
        if self.whole is None or not self.is_of_coefficients:
            raise rows_not_kept("This robust covariance between responses")
        return self.whole.copy()

    def quadratic_forms(self, values: Array, factor: Array) -> Array:
        return np.array([sandwich.quadratic_form(column, factor) for sandwich, column in zip(self.each, values.T)])
