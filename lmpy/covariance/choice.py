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


def _fitted_clusters(fit: Fit) -> Clusters:
    """Return the clusters that the fit itself was given."""
    specification = fit.design.specification
    names = {way: label(specification.row_options[way]) for way in specification.ways}
    names |= {way: UNNAMED for way in names if specification.is_array(way)}
    return [(name, as_factor(fit.frame().variables[f"({way})"])) for way, name in names.items()]


def names_own_covariance(fit: Fit, vcov: VcovOption) -> bool:
    """Return whether `vcov` is the choice that the fit was given, which a loaded fit can answer without rows."""
    specification = fit.design.specification
    default = specification.vcov or ("HC1" if specification.ways else None)
    if isinstance(vcov, NeweyWest):
        return all(isinstance(column, str) for column in vcov.columns.values()) and repr(vcov) == repr(default)
    return isinstance(vcov, str) and vcov == default


def choose_covariance(fit: Fit, vcov: VcovOption, clusters: Clusters, snapshot: Snapshot | None = None) -> Covariance:
    """Return the chosen covariance. Each option falls back on the fit's own, so "HC2" never loses the clusters.

    The `snapshot` has the columns that the fit did not use, which `newey_west` may name.
    """
    kind = read_vcov(vcov)
    default = fit.design.specification.vcov
    if kind is None and (not clusters or takes_clusters(default)):
        kind = read_vcov(default)
    if not clusters and (kind is None or (isinstance(kind, str) and kind != "iid")):
        clusters = _fitted_clusters(fit)
    if clusters:
        refuse_clusters(kind)
        kind = kind or "HC1"
    if kind is None or kind == "iid":
        return classical(fit)
    if isinstance(kind, GivenMatrix):
        return given_covariance(fit, kind)
    step = fit.weighted_step("A robust covariance")
    how = time_windows(step, snapshot or Snapshot(), kind) if isinstance(kind, NeweyWest) else kind
    estimate = sandwiches if fit.is_multivariate else sandwich
    return estimate(step, how, clusters, fit.test_df)
