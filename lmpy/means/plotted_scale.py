"""The scale that `plot_fit` shows the response on: as it was fitted, such as log(y), or as y itself."""

from dataclasses import dataclass

import numpy as np

from lmpy.common.blas import Array
from lmpy.data.values import as_vector
from lmpy.fit.fit import Fit
from lmpy.inference.estimates import Estimates
from lmpy.means.line_points import fitted_column
from lmpy.means.marginal import MeanType
from lmpy.means.scale import Scale, varying_columns


@dataclass(frozen=True)
class PlottedScale:
    """The `name` and `observed` values of the response as drawn, and the transformation that is `undone` for it."""

    name: str
    observed: Array
    undone: Scale | None = None

    @classmethod
    def of(cls, fit: Fit, type: MeanType) -> "PlottedScale":
        response = fit.design.terms.response
        if type == "response" and response and (scale := Scale.of(response, fit.design)):
            (name,) = varying_columns(response, fit.design)
            return cls(name, as_vector(fitted_column(fit, name)), scale)
        return cls(fit.design.responses[0], as_vector(fit.frame().response))

    def band(self, means: Estimates, level: float | None = None) -> Array:
        """Three rows: each mean and the two ends of its interval, or g⁻¹ of those if a transformation g is undone."""
        value, limits = means.value, (means.value, means.value) if level is None else means.interval(level)
        if self.undone:
            value, _, limits = self.undone.undo(means, limits)
        return np.array([value, *limits])

    def caption(self) -> list[str]:
        """A curved transformation keeps the order of values, and so their median, but not their mean."""
        if self.undone is None or all(step.operation in ("times", "plus") for step in self.undone.steps):
            return []
        return [f"The fit is back-transformed from the {self.undone.name} scale, so it is like a median, not a mean."]
