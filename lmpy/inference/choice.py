"""From the options `vcov=` and `cluster=`, and the defaults that a fit was given, to a covariance.

To add a covariance, write a function that returns a `Sandwich`, as those in `robust.py` do. Name it in
`lmpy.typing.CovarianceKind`, and call it here. Every test and interval then has it, since all are `Estimates`.
"""

from lmpy.columns.values import as_factor
from lmpy.design.clusters import UNNAMED
from lmpy.design.specification import IID_WITH_CLUSTERS
from lmpy.errors import LmpyError
from lmpy.fit.fit import Fit
from lmpy.formula.syntax import label
from lmpy.inference.covariance import Covariance, classical
from lmpy.inference.robust import Clusters
from lmpy.inference.robust_responses import sandwich, sandwiches
from lmpy.typing import VcovOption


def _own_clusters(fit: Fit) -> Clusters:
    specification = fit.design.specification
    names = {way: label(specification.row_options[way]) for way in specification.ways}
    names |= {way: UNNAMED for way in names if specification.is_array(way)}
    return [(name, as_factor(fit.frame().variables[f"({way})"])) for way, name in names.items()]


def choose_covariance(fit: Fit, kind: VcovOption, clusters: Clusters) -> Covariance:
    """Each option falls back on the fit's own, so that asking for "HC2" never loses the clusters."""
    if kind == "iid" and clusters:
        raise LmpyError(IID_WITH_CLUSTERS)
    clusters = clusters or (() if kind == "iid" else _own_clusters(fit))
    kind = kind or fit.design.specification.vcov
    if kind is None or kind == "iid":
        if not clusters:
            return classical(fit)
        kind = "HC1"
    return sandwiches(fit, kind, clusters) if fit.is_multivariate else sandwich(fit, kind, clusters)
