"""The marginal means that `plot_fit` draws, at any points of the reference grid.

The predictors that are not plotted are averaged over the grid, and so are absorbed factors. A nested factor has
means only within the levels that it occurs in.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError
from lmpy.covariance.covariance import Covariance, classical
from lmpy.design.cells import Cells
from lmpy.fit.fit import Fit
from lmpy.inference.estimates import Coefficients, Estimates
from lmpy.linalg.absorb.solution import AbsorbedSolution
from lmpy.means.absorbed import ALIASED, WithAverageEffect, average_effect
from lmpy.means.averaging import MeanWeights
from lmpy.means.grid import ReferenceGrid
from lmpy.means.marginal_rows import marginal_rows


@dataclass
class Points:
    """Where means are wanted: some `cells` of the grid, which name the plotted axes."""

    grid: ReferenceGrid
    cells: Cells

    def within_nesting(self) -> tuple[Cells, Array]:
        """Each point within every level that it occurs in, and which point each of those is."""
        nesting = self.grid.nesting
        linked = (each for name in self.cells.codes if name in nesting for each in (name, *nesting[name]))
        return self.cells.join(self.grid.cells(list(dict.fromkeys(linked))))[:2]

    def rows(self) -> tuple[Array, Array]:
        """The average row of X and offset at each point, or NaN where nesting rules it out.

        A level that occurs within several levels of a factor that is not plotted, as in a/b, is averaged over those.
        """
        (cells, owners), size = self.within_nesting(), self.cells.size
        rows, offset = marginal_rows(self.grid, list(cells.codes), cells=cells)
        counts = np.bincount(owners, minlength=size)
        averaging = sparse.csr_array((1 / counts[owners], (owners, np.arange(len(rows)))), (size, len(rows)))
        if self.grid.design.absorbed:  # Each row has the whole of their average effect.
            rows = np.column_stack([rows, np.ones(len(rows))])
        return np.where(counts[:, None] > 0, averaging @ rows, np.nan), averaging @ offset

    def means(self, fit: Fit, covariance: Covariance) -> Estimates:
        """Lβ + offset, where L is `rows`."""
        matrix, offset = self.rows()
        coefficients: Coefficients = fit.solution
        if isinstance(fit.solution, AbsorbedSolution):
            coefficients = self._with_average_effect(fit, fit.solution, matrix)
        return Estimates.of(coefficients, covariance, matrix, offset)

    def _with_average_effect(self, fit: Fit, solution: AbsorbedSolution, matrix: Array) -> Coefficients:
        """At the equal average of the absorbed effects, or failing that at their average over the rows."""
        choices: tuple[MeanWeights, ...] = "equal", "proportional"
        for weights in choices:
            average, reason = average_effect(self.grid, solution, classical(fit), weights)
            if average is not None:
                coefficients = WithAverageEffect(solution, average)
                if np.isfinite(coefficients.evaluate(matrix)[0]).any():
                    return coefficients
        raise LmpyError(
            f"The lines cannot be estimated, because {reason or ALIASED}. Use plot_terms() or plot_coef() instead."
        )
