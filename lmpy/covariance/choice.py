"""From the options `vcov=` and `cluster=`, and the defaults that a fit was given, to a covariance.

To add a covariance, write a function that returns a `Sandwich`, as those in `robust.py` do. Name it in
`lmpy.typing.CovarianceKind`, and call it here. Every test and interval then has it, since all are `Estimates`.
"""

from lmpy.covariance.clusters import UNNAMED
from lmpy.covariance.covariance import Covariance, classical
from lmpy.covariance.given import given_covariance
from lmpy.covariance.responses import sandwich, sandwiches
from lmpy.covariance.robust import Clusters
from lmpy.covariance.serial import time_windows
from lmpy.data.values import as_factor
from lmpy.design.snapshot import Snapshot
from lmpy.design.vcov import read_vcov, refuse_clusters, takes_clusters
from lmpy.fit.fit import Fit
from lmpy.formula.syntax import label
from lmpy.typing import GivenMatrix, NeweyWest, VcovOption


def _own_clusters(fit: Fit) -> Clusters:
    specification = fit.design.specification
    names = {way: label(specification.row_options[way]) for way in specification.ways}
    names |= {way: UNNAMED for way in names if specification.is_array(way)}
    return [(name, as_factor(fit.frame().variables[f"({way})"])) for way, name in names.items()]


def names_own_covariance(fit: Fit, vcov: VcovOption) -> bool:
    """Whether this is the choice that the fit itself was given, which a loaded fit can answer without its rows."""
    specification = fit.design.specification
    own = specification.vcov or ("HC1" if specification.ways else None)
    if isinstance(vcov, NeweyWest):
        return all(isinstance(each, str) for each in vcov.columns.values()) and repr(vcov) == repr(own)
    return isinstance(vcov, str) and vcov == own


def choose_covariance(fit: Fit, vcov: VcovOption, clusters: Clusters, snapshot: Snapshot | None = None) -> Covariance:
    """Each option falls back on the fit's own, so that asking for "HC2" never loses the clusters.

    The `snapshot` has the columns that the fit did not use, which `newey_west` may name.
    """
    kind, own = read_vcov(vcov), fit.design.specification.vcov
    if kind is None and (not clusters or takes_clusters(own)):
        kind = read_vcov(own)
    if not clusters and (kind is None or (isinstance(kind, str) and kind != "iid")):
        clusters = _own_clusters(fit)
    if clusters:
        refuse_clusters(kind)
        kind = kind or "HC1"
    if kind is None or kind == "iid":
        return classical(fit)
    if isinstance(kind, GivenMatrix):
        return given_covariance(fit, kind)
    step = fit.weighted_step("A robust covariance")
    how = time_windows(step, snapshot or Snapshot(), kind) if isinstance(kind, NeweyWest) else kind
    return sandwiches(step, how, clusters) if fit.is_multivariate else sandwich(step, how, clusters)
