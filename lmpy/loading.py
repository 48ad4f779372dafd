"""`load`, which opens the file of a saved fit."""

from pathlib import Path

from lmpy.big.model import BigModel
from lmpy.common.options import FilePath, checked
from lmpy.design.snapshot import Snapshot
from lmpy.experiments.model import AovModel
from lmpy.generalized.model import GeneralizedLinearModel
from lmpy.generalized.storage import GENERALIZED
from lmpy.mixed.model import MixedModel
from lmpy.mixed.storage import MIXED
from lmpy.storage.fields import Kind
from lmpy.storage.fits import LEAST_SQUARES, load_fit
from lmpy.typing import Env


class LoadedAovModel(BigModel, AovModel):  # type: ignore[misc]
    """A fit from `aov` without its rows."""


# For each function whose fits can be saved: the record in its file, and the model that it is loaded as.
KINDS: dict[str, tuple[Kind, type[BigModel | GeneralizedLinearModel | MixedModel]]] = {
    "lm": (LEAST_SQUARES, BigModel),
    "biglm": (LEAST_SQUARES, BigModel),
    "aov": (LEAST_SQUARES, LoadedAovModel),
    "glm": (GENERALIZED, GeneralizedLinearModel),
    "bigglm": (GENERALIZED, GeneralizedLinearModel),
    "lmer": (MIXED, MixedModel),
}


@checked
def load(path: FilePath, env: Env = None) -> BigModel | GeneralizedLinearModel | MixedModel:
    """Open a file from `fit.save`. It runs no code, and a damaged file is an error that says how.

    Parameters
    ----------
    path : str or Path
    env : dict, optional
        Any of your own functions that the fit calls. One whose values have changed is refused. Constants are in the
        file, but for a list in `subset` or `weights` that names people outside the fit, which only `add_data` needs.

    Returns
    -------
    BigModel, GeneralizedLinearModel or MixedModel
        The fit without its rows. It predicts, tests and prints as the saved fit did, and whatever needs a value for
        each fitted row raises an error. A linear fit is a `BigModel`, and one from `aov` is an `AovModel` too.

    Examples
    --------
    >>> import tempfile
    >>> import lmpy
    >>> whiteside = lmpy.datasets.load("whiteside")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lmpy.lm("Gas ~ Insul * Temp", whiteside).save(f"{folder}/gas.json")
    ...     fit = lmpy.load(f"{folder}/gas.json")
    >>> fit.predict({"Insul": ["After"], "Temp": [5]}, interval="prediction").round(2)
        fit   lwr   upr
    0  3.33  2.67  3.99
    """
    fitted_by, fit, covariance = load_fit(Path(path), env or {}, {name: kind for name, (kind, _) in KINDS.items()})
    model = KINDS[fitted_by][1](fit, Snapshot(env=dict(env or {})))
    if covariance is not None:
        model._default_covariance = covariance
    return model
