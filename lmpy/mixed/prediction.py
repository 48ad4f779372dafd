"""Predictions X·β + Z·b, with each level's predicted effects b; and the fitted values and residuals that they give."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, LmpyError, count, did_you_mean, first_few, warn
from lmpy.covariance.covariance import Covariance
from lmpy.data.table import Table, to_pandas
from lmpy.data.values import as_vector
from lmpy.fit.fit import rows_not_kept
from lmpy.fit.residuals import linear_predictor, positive, solver_matrix
from lmpy.formula.syntax import names_in
from lmpy.inference import prediction
from lmpy.inference.prediction import PredictionOptions, as_result
from lmpy.mixed.fit import MixedFit
from lmpy.mixed.terms import Block, NewBlock
from lmpy.typing import NewData


def _random_part(fit: MixedFit, blocks: Sequence[Block]) -> Array:
    """Return Z·b as a column. A level that was not fitted has the code -1, and adds zero."""
    parts = [
        np.einsum("ij,ij->i", block.columns, modes[block.codes]) * (block.codes >= 0)
        for block, modes in zip(blocks, fit.modes)
    ]
    return np.sum(parts, axis=0)[:, None]


def fitted_values(fit: MixedFit, purpose: str) -> Array:
    """Return X·β + Z·b + offset on the rows of the frame, as a column."""
    if fit.blocks is None:
        raise rows_not_kept(purpose)
    return linear_predictor(fit, solver_matrix(fit, purpose, weighted=False)) + _random_part(fit, fit.blocks)


def residuals(fit: MixedFit, purpose: str) -> Array:
    """Return y less the fitted values, as a column."""
    return as_vector(fit.frame(purpose).response)[:, None] - fitted_values(fit, purpose)


def scaled_residuals(fit: MixedFit, purpose: str) -> Array:
    """Return √w·e/σ on the rows that have weight."""
    frame = fit.frame(purpose)
    return (frame.root_weights * residuals(fit, purpose)[:, 0])[positive(frame)] / fit.sigma


def predict(
    fit: MixedFit, covariance: Callable[[], Covariance], newdata: NewData, request: PredictionOptions, random: bool
) -> Any:
    """Return X·β + Z·b for each row; or if not `random`, X·β with any errors and intervals that were asked for."""
    _check_request(request, random)
    if not random:
        return prediction.predict(fit, covariance, newdata, request)
    new = request.read(fit, newdata)
    if new is None or newdata is None:
        return as_result(fit, None, fitted_values(fit, "predict() without newdata"))
    _check_columns(fit, newdata)
    blocks = [term.on_new(newdata) for term in fit.random]
    _warn_of_unseen(fit, blocks)
    values = prediction.predict_new(fit, new)[0] + _random_part(fit, [each.block for each in blocks])
    values[np.any([each.missing for each in blocks], axis=0)] = np.nan
    return as_result(fit, new, values)


def _check_request(request: PredictionOptions, random: bool) -> None:
    mend = 'For the mean of the population, use interval="confidence" with random=False.'
    if request.interval == "prediction":
        raise LmpyError(
            "A mixed model has no prediction interval, because a new observation varies by several variances, "
            f"whose sum is often poorly estimated. {mend}"
        )
    if random and (request.interval or request.se_fit):
        raise LmpyError(
            "A prediction that adds the random effects has no standard error or interval, because those of the fixed "
            f"effects leave out the uncertainty of each level's own effect. {mend}"
        )


def _check_columns(fit: MixedFit, newdata: NewData) -> None:
    """Refuse new rows that lack a column which the random terms need."""
    table = Table(to_pandas(newdata, fit.design.templates))
    for term in fit.random:
        for name in (name for node in (*term.by, *term.design.terms.nodes) for name in names_in(node)):
            if name in term.design.templates and name not in table:
                raise DataError(
                    f"The new rows have no column named {name!r}, which {term.text} needs."
                    f"{did_you_mean(name, table.names)} For the mean of the population, pass random=False."
                )


def _warn_of_unseen(fit: MixedFit, blocks: Sequence[NewBlock]) -> None:
    """Name the levels that were not fitted, once for each grouping."""
    for name, levels in {term.group.name: new.unseen for term, new in zip(fit.random, blocks) if new.unseen}.items():
        warn(
            f"{name} has {count(len(levels), 'level')} that the fit did not see: {first_few(levels)}. "
            f"The random effects of {name} are taken as zero there."
        )
