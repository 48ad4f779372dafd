"""`augment`: the data with each row's fitted value, residual and influence, named as in R's broom package."""

from functools import partial

import numpy as np
import pandas as pd

from lmpy.columns.table import to_pandas
from lmpy.design.newdata import new_response
from lmpy.diagnostics.influence import Influence
from lmpy.fit.components import model_frame
from lmpy.fit.fit import Fit
from lmpy.fit.residuals import fitted_and_residuals, on_data_rows, positive
from lmpy.inference.covariance import classical
from lmpy.inference.prediction import predict


def augment(fit: Fit) -> pd.DataFrame:
    """The model frame with ŷ, y − ŷ, leverage, σ without the row, Cook's distance and the standardized residual."""
    fitted, residuals = fitted_and_residuals(fit.univariate("augment()"), "augment()")
    influence, used = Influence(fit, "augment()"), positive(fit.frame())
    table = model_frame(fit).reset_index(drop=True)
    table[".fitted"], table[".resid"], table[".hat"] = fitted[:, 0], residuals[:, 0], influence.leverage
    table[".sigma"] = np.where(used, fit.sigma * influence.sigma_ratio, fit.sigma)
    table[".cooksd"], table[".std.resid"] = influence.cooks_distance, influence.standardized
    places, index = on_data_rows(fit, np.arange(len(table)), fill=-1)
    return table.reindex(places.astype(int)).set_axis(index)


def augment_new(fit: Fit, newdata: object) -> pd.DataFrame:
    """New rows with their predictions ŷ, and with y − ŷ if they include the response."""
    predicted = predict(fit.univariate("augment()"), partial(classical, fit), newdata).to_numpy()
    table = to_pandas(newdata, fit.design.templates).assign(**{".fitted": predicted})
    response = new_response(fit.design, newdata)
    return table if response is None else table.assign(**{".resid": response - predicted})
