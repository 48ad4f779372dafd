"""R's `lm`, `glm` and `lmer` for Python: the same columns, names, numbers and printed tables.

>>> import lmpy
>>> fit = lmpy.lm("Gas ~ Insul * Temp", lmpy.datasets.load("whiteside"))
>>> fit.coef.round(3).to_dict()
{'(Intercept)': 6.854, 'InsulAfter': -2.13, 'Temp': -0.393, 'InsulAfter:Temp': 0.115}
"""

from lmpy import datasets
from lmpy.assumptions.box_cox import BoxCox
from lmpy.assumptions.functions import (
    bgtest,
    boxcox,
    bptest,
    dwtest,
    levene_test,
    outlier_test,
    resettest,
    shapiro_test,
)
from lmpy.assumptions.results import HypothesisTest, LeveneTest, OutlierTest
from lmpy.big.model import BigModel, biglm
from lmpy.common.errors import DataError, FormulaError, LmpyError, LmpyWarning
from lmpy.covariance.serial import newey_west
from lmpy.experiments.effect_size import effect_sizes
from lmpy.experiments.model import AovModel, StrataModel, aov
from lmpy.experiments.sphericity import Sphericity
from lmpy.experiments.tables import AovSummary
from lmpy.experiments.tukey import TukeyHSD, tukey_hsd
from lmpy.generalized.big import bigglm
from lmpy.generalized.effects import average_effects
from lmpy.generalized.model import GeneralizedLinearModel, glm
from lmpy.generalized.summary import GeneralizedSummary
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.dummy import DummyCoef
from lmpy.inference.summary import Summaries, Summary
from lmpy.linear_model import LinearModel
from lmpy.loading import load
from lmpy.local.model import LocalModel
from lmpy.local.regression import local_lm
from lmpy.means.results import Comparisons, MarginalMeans
from lmpy.mixed.model import MixedModel, lmer
from lmpy.mixed.summary import MixedSummary
from lmpy.model import Model
from lmpy.regression import anova, best_subsets, kappa, lm, lm_fit, model_matrix
from lmpy.selection.subsets import BestSubsets
from lmpy.tables.side_by_side import ModelTable, model_table

__version__ = "0.3.0"

__all__ = [
    "AnovaTable",
    "AovModel",
    "AovSummary",
    "BestSubsets",
    "BigModel",
    "BoxCox",
    "Comparisons",
    "DataError",
    "DummyCoef",
    "FormulaError",
    "GeneralizedLinearModel",
    "GeneralizedSummary",
    "HypothesisTest",
    "LeveneTest",
    "LinearModel",
    "LmpyError",
    "LmpyWarning",
    "LocalModel",
    "MarginalMeans",
    "MixedModel",
    "MixedSummary",
    "Model",
    "ModelTable",
    "OutlierTest",
    "Sphericity",
    "StrataModel",
    "Summaries",
    "Summary",
    "TukeyHSD",
    "anova",
    "aov",
    "average_effects",
    "best_subsets",
    "bgtest",
    "bigglm",
    "biglm",
    "boxcox",
    "bptest",
    "datasets",
    "dwtest",
    "effect_sizes",
    "glm",
    "kappa",
    "levene_test",
    "lm",
    "lm_fit",
    "lmer",
    "load",
    "local_lm",
    "model_matrix",
    "model_table",
    "newey_west",
    "outlier_test",
    "resettest",
    "shapiro_test",
    "tukey_hsd",
]
