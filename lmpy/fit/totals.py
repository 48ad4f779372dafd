"""What inference needs to know of a fit's rows besides their triangle, in a form that adds up over chunks."""

from dataclasses import dataclass, field

import numpy as np

from lmpy.common.blas import Array
from lmpy.design.data_summary import DataSummary
from lmpy.design.frame import ModelFrame


@dataclass(frozen=True)
class RowTotals:
    """Counts and sums over the fitted rows.

    Attributes
    ----------
    rows : those fitted, even with zero weight.
    dropped : those with a missing value.
    log_weights : the sum of the logs of the positive weights.
    checksum : of the response and weights, in any order, to tell whether two fits are of the same rows.
    data_summary : for marginal means. A fit that has its rows finds it from them instead.
    """

    rows: int = 0
    dropped: int = 0
    log_weights: float = 0.0
    checksum: int = 0
    data_summary: DataSummary = field(default_factory=DataSummary)

    @classmethod
    def of(cls, frame: ModelFrame) -> "RowTotals":
        """Return the totals of the rows of a model frame."""
        assert frame.response is not None
        weights = frame.weights
        bits = frame.response.matrix.view(np.uint64)
        if weights is None:
            return cls(frame.size, frame.dropped, 0.0, _checksum(bits))
        log_weights = float(np.log(weights[weights > 0]).sum())
        return cls(frame.size, frame.dropped, log_weights, _checksum(bits + weights.view(np.uint64)[:, None] - ONE))

    def merge(self, other: "RowTotals") -> "RowTotals":
        """Return the totals of these rows together with some others."""
        return RowTotals(
            self.rows + other.rows,
            self.dropped + other.dropped,
            self.log_weights + other.log_weights,
            (self.checksum + other.checksum) % 2**64,
            self.data_summary.merge(other.data_summary),
        )


@dataclass(frozen=True)
class ResidualSummary:
    """What a loaded fit knows of its residuals. It does not hold for other terms or more rows.

    Attributes
    ----------
    quartiles : of √w·e, from the least to the greatest, with a column for each response.
    weighted : whether the weights differ.
    triangle : T with T'T = E'E, where the solution has only the lengths of the residuals.
    """

    quartiles: Array | None = None
    weighted: bool = False
    triangle: Array | None = None

    def response(self, j: int) -> "ResidualSummary":
        """Return the summary of response j alone."""
        return ResidualSummary(None if self.quartiles is None else self.quartiles[:, [j]], self.weighted)


ONE = np.float64(1).view(np.uint64)


def _checksum(bits: Array) -> int:
    """Return a hash of some floats' bits that does not depend on their order, and adds up over chunks."""
    mixed = bits ^ (bits >> np.uint64(37))  # Round numbers differ only in their first few bits.
    return int((mixed * mixed).sum(dtype=np.uint64))
