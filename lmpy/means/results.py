"""`MarginalMeans`, and the `Comparisons` between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError, first_few
from lmpy.common.numerals import format_number
from lmpy.common.options import Label, Level, checked
from lmpy.fit.scale import Scale, Step
from lmpy.inference.estimates import Estimates
from lmpy.means.adjustments import Adjustment, adjusted, adjustment_notes, letters_of
from lmpy.means.contrasts import (
    ContrastMethod,
    Contrasts,
    Differences,
    NamedWeights,
    check_pairs,
    contrasts_of,
    groups_of,
    interactions_of,
)
from lmpy.means.printout import ASYMPTOTIC_HEADINGS, estimate_name, headed_by_df, limit_names, means_report
from lmpy.report.layout import Part
from lmpy.report.printable import Result
from lmpy.typing import AxesLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESULT_COLUMNS = {"emmean", "SE", "df", "contrast", "estimate", "p.value", ".group"}
RESULT_COLUMNS |= {*ASYMPTOTIC_HEADINGS, *ASYMPTOTIC_HEADINGS.values()}

NOT_ESTIMABLE = "NOTE: Those marked nonEst cannot be estimated, because"

# R's, for each method. The others are not adjusted.
DEFAULT_ADJUSTMENTS: dict[str, Adjustment] = {
    "pairwise": "tukey",
    "revpairwise": "tukey",
    "trt.vs.ctrl": "dunnett",
    "consec": "mvt",
    "eff": "fdr",
}


@checked
@dataclass(repr=False, eq=False)
class Comparisons(Result):
    """Contrasts of marginal means, or average effects.

    Attributes
    ----------
    table : DataFrame
        `contrast`, any `by` columns, `estimate`, `SE`, `df`, `lower.CL`, `upper.CL`, `t.ratio` and `p.value`.
        Ratios have `ratio` or `odds.ratio` in place of `estimate`, and `null`, the ratio of 1 that is tested.
        Average effects begin with `term`. Contrasts of contrasts have a column for each factor, as in `dose_consec`.
        With infinite `df`, the limits are `asymp.LCL` and `asymp.UCL`, and the statistic is `z.ratio`.
    by : tuple of str
        The columns that divide the table into groups.
    notes : tuple of str
        The lines printed under the table.

    Examples
    --------
    >>> import lmpy
    >>> fit = lmpy.lm("Gas ~ Insul * Temp", lmpy.datasets.load("whiteside"))
    >>> fit.emmeans("Insul").pairs().table["estimate"].round(3).tolist()
    [1.568]
    """

    table: pd.DataFrame
    by: tuple[str, ...]
    notes: tuple[str, ...]

    def _report(self, digits: int | None) -> list[Part]:
        return means_report(self.table, self.by, self.notes, digits)

    def _markup(self, digits: int | None) -> list[Part]:
        return means_report(self.table, [], self.notes, digits)

    def plot(self, *, ax: AxesLike = None) -> "Figure":
        """Draw each contrast with its adjusted interval, beside a line at zero, or at 1 for ratios.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import lmpy
        >>> fit = lmpy.lm("breaks ~ wool + tension", lmpy.datasets.load("warpbreaks"))
        >>> figure = fit.emmeans("tension").pairs().plot()
        """
        from lmpy.plots.intervals import plot_comparisons

        return plot_comparisons(self.table, self.by, ax)


@checked
@dataclass(repr=False, eq=False)
class MarginalMeans(Comparisons):
    """Estimated marginal means.

    Attributes
    ----------
    table : DataFrame
        The levels, then `emmean`, `SE`, `df`, `lower.CL` and `upper.CL`; NaN where not estimable.
        Back-transformed means are headed `response`, `prob` or `rate`, and slopes as in `x.trend`.
        With infinite `df`, the limits are `asymp.LCL` and `asymp.UCL`.
    by : tuple of str
        The columns that divide the table into groups.
    notes : tuple of str
        The lines printed under the table.

    Examples
    --------
    >>> import lmpy
    >>> fit = lmpy.lm("Gas ~ Insul * Temp", lmpy.datasets.load("whiteside"))
    >>> fit.emmeans("Insul").table["emmean"].round(3).tolist()
    [4.937, 3.369]
    """

    _estimates: Estimates
    _level: float
    _levels: pd.DataFrame
    _notes: tuple[str, ...]
    _scale: Scale | None
    _label: str

    @classmethod
    def of(
        cls,
        estimates: Estimates,
        levels: pd.DataFrame,
        by: Sequence[str],
        level: float,
        notes: Sequence[str],
        name: str = "emmean",
        scale: Scale | None = None,
        label: str | None = None,
    ) -> "MarginalMeans":
        """Return the result for these estimates. It serves `emmeans`, and is not part of the public interface.

        `levels` has a row for each estimate, and its `by` columns divide them into groups of any sizes. `name` heads
        the estimates, and `label` is for their axis in a plot. With a `scale` they are back-transformed. The lines
        about the confidence level and the back-transformation are added to `notes` here.
        """
        levels = levels.reset_index(drop=True)
        _refuse_clash(levels, RESULT_COLUMNS | {name})
        table = headed_by_df(levels.assign(**_estimate_columns(estimates, name, estimates.interval(level), scale)))
        shown = (*notes, _level_note(level), *_back_transformed_note(scale))
        return cls(table, tuple(by), shown, estimates, level, levels, tuple(notes), scale, label or name)

    def test(self) -> "MarginalMeans":
        """Test that each mean or slope is zero on the scale of the fit, with no adjustment.

        Returns
        -------
        MarginalMeans
            With the further columns `t.ratio`, or `z.ratio`, and `p.value`. Back-transformed means also have `null`,
            the value that is tested, such as a probability of 0.5.

        Examples
        --------
        >>> import lmpy
        >>> fit = lmpy.lm("Gas ~ Insul * Temp", lmpy.datasets.load("whiteside"))
        >>> fit.emtrends("Insul", var="Temp").test().table["t.ratio"].round(1).tolist()
        [-17.5, -12.1]
        """
        table = _plain_table(self)
        if self._scale:
            _refuse_clash(self._levels, {"null"})
            zero = np.zeros(1)
            table = table.assign(null=self._scale.undo(zero, zero, (zero, zero))[0][0])
        table = headed_by_df(table.assign(**{"t.ratio": self._estimates.t, "p.value": self._estimates.p_value}))
        notes = (*self._notes, _level_note(self._level), *_back_transformed_note(self._scale))
        return replace(self, table=table, notes=(*notes, *_tested_note(self._scale)))

    def pairs(self, adjust: Adjustment = "tukey", level: Level | None = None) -> Comparisons:
        """Compare every pair of means, within each `by` group.

        Parameters
        ----------
        adjust : {"tukey", "dunnett", "mvt", "sidak", "scheffe", "holm", "bonferroni", "fdr", "none"}
            The adjustment for multiple comparisons, as in `contrast`.
        level : float, optional
            The confidence level. By default, that of the means.

        Returns
        -------
        Comparisons
            A row for each difference, with its interval and t test.

        Examples
        --------
        >>> import lmpy
        >>> fit = lmpy.lm("breaks ~ wool * tension", lmpy.datasets.load("warpbreaks"))
        >>> means = fit.emmeans("tension")
        >>> means.pairs().table["p.value"].round(4).tolist()
        [0.0229, 0.0006, 0.4049]
        """
        return self.contrast("pairwise", adjust, level=level)

    def contrast(
        self,
        method: ContrastMethod | NamedWeights = "eff",
        adjust: Adjustment | None = None,
        *,
        interaction: bool = False,
        ref: Label | None = None,
        level: Level | None = None,
    ) -> Comparisons:
        """Estimate and test weighted sums Σ cᵢ·meanᵢ. Each `by` group is a family of its own.

        With `type="response"` and a log response or link, contrasts whose weights sum to zero are given as ratios,
        and with a logit link as odds ratios. Any others stay on the scale of the fit, and the print-out says so.

        Parameters
        ----------
        method : {"pairwise", "revpairwise", "trt.vs.ctrl", "consec", "poly", "eff"} or dict
            Every pair, as earlier − later or the reverse; each mean less the control; each less the one before;
            orthogonal polynomials, at the levels' values if those are numbers; or each less the average of all.
            A dict names each contrast and gives its weights, as a list in the order of the means or a dict by level.
        adjust : {"tukey", "dunnett", "mvt", "sidak", "scheffe", "holm", "bonferroni", "fdr", "none"}, optional
            The adjustment for multiple comparisons. By default, "tukey" for pairs, "dunnett" against a control,
            "mvt" for "consec", "fdr" for "eff", and otherwise "none". "dunnett" and "mvt" are both the multivariate
            t. "tukey" is only for all pairs. "holm" and "fdr" have no intervals, so they use Bonferroni's.
        interaction : bool
            Whether to apply the method to each column of the means in turn, which gives contrasts of contrasts, such
            as differences of differences or ratios of ratios. By default these are not adjusted.
        ref : str or float, optional
            The control in "trt.vs.ctrl": a level, or a position from 1. By default, the first.
        level : float, optional
            The confidence level. By default, that of the means.

        Returns
        -------
        Comparisons
            A row for each contrast, with its interval and t test.

        Examples
        --------
        >>> import lmpy
        >>> means = lmpy.lm("breaks ~ wool + tension", lmpy.datasets.load("warpbreaks")).emmeans("tension")
        >>> means.contrast("trt.vs.ctrl", ref="H").table["contrast"].tolist()
        ['L - H', 'M - H']
        >>> means.contrast({"low v rest": {"L": 1, "M": -0.5, "H": -0.5}}).table["estimate"].round(2).tolist()
        [12.36]
        >>> cells = lmpy.lm("breaks ~ wool * tension", lmpy.datasets.load("warpbreaks")).emmeans(["wool", "tension"])
        >>> cells.contrast("consec", interaction=True).table.iloc[:, :3].round(2)
          wool_consec tension_consec  estimate
        0       B - A          M - L     21.11
        1       B - A          H - M    -10.56
        """
        name = method if isinstance(method, str) else "weights"
        default = "none" if interaction else DEFAULT_ADJUSTMENTS.get(name, "none")
        adjust = adjust or default
        if ref is not None and name != "trt.vs.ctrl":
            raise LmpyError("ref= names the control of contrast('trt.vs.ctrl'), and no other method has one.")
        if adjust == "tukey" and default != "tukey":
            raise LmpyError(
                "Tukey's adjustment holds only for all the pairs of some means. For these contrasts use "
                "adjust='mvt', which applies the same idea to any family, or 'sidak'."
            )
        if not interaction:
            return _compare(self, method, partial(contrasts_of, method=method, ref=ref), adjust, level or self._level)
        if not isinstance(method, str) or ref is not None:
            raise LmpyError(
                "interaction=True takes the name of a method, and no weights or ref=. "
                "A control is the first level of each column, and at= can put the levels in another order."
            )
        return _compare(self, method, partial(interactions_of, method=method), adjust, level or self._level)

    def letters(self, adjust: Adjustment = "tukey", level: Level | None = None) -> "MarginalMeans":
        """Give the means letters, so that two in a `by` group share one unless they differ significantly.

        Parameters
        ----------
        adjust : {"tukey", "dunnett", "mvt", "sidak", "scheffe", "holm", "bonferroni", "fdr", "none"}
            The adjustment of the tests of all pairs. The means' own intervals are not adjusted.
        level : float, optional
            Two means differ if p < 1 − level. By default, the level of the means.

        Returns
        -------
        MarginalMeans
            With the table in rising order within each group, and the letters in its column `.group`.
            A mean that is not estimable has none.

        Examples
        --------
        >>> import lmpy
        >>> fit = lmpy.lm("breaks ~ wool + tension", lmpy.datasets.load("warpbreaks"))
        >>> fit.emmeans("tension").letters().table[["tension", ".group"]].to_numpy().tolist()
        [['H', 'a'], ['M', 'a'], ['L', 'b']]
        """
        return _with_letters(self, adjust, level or self._level)

    def plot(self, *, ax: AxesLike = None) -> "Figure":
        """Draw the means with their intervals, and their letters if they have any.

        The first column of the means goes along the x axis. Means that agree in the other columns, such as those
        of a `by` group, are joined, which makes this the interaction plot.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw. By default, in a new figure.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import lmpy
        >>> fit = lmpy.lm("breaks ~ wool * tension", lmpy.datasets.load("warpbreaks"))
        >>> figure = fit.emmeans("tension", by="wool").plot()
        """
        from lmpy.plots.intervals import plot_means

        columns = [*self._levels.columns.drop(list(self.by)), *self.by]
        return plot_means(self.table.sort_index(), columns, self._label, self._level, ax)


def _refuse_clash(levels: pd.DataFrame, names: set[str]) -> None:
    if clash := set(levels) & names:
        raise LmpyError(f"The column {first_few(clash)} has the name of a column of the result. Rename it.")


def _plain_table(means: MarginalMeans) -> pd.DataFrame:
    """Return the table of the means in their first order, without any tests or letters."""
    return means.table.sort_index().loc[:, : limit_names(means.table)[1]]


def _estimate_columns(
    estimates: Estimates, name: str, limits: tuple[Array, Array], scale: Scale | None = None
) -> dict[str, Array]:
    """Return the columns that tables of means and of contrasts share."""
    value = estimates.value
    error = estimates.error
    if scale:
        value, error, limits = scale.undo(value, error, limits)
    lower, upper = limits
    return {name: value, "SE": error, "df": estimates.df, "lower.CL": lower, "upper.CL": upper}


def _back_transformed_note(scale: Scale | None) -> list[str]:
    return [f"Intervals are back-transformed from the {scale.name} scale "] if scale else []


def _level_note(level: float) -> str:
    return f"Confidence level used: {format_number(level)} "


def _compare(
    means: MarginalMeans,
    method: ContrastMethod | NamedWeights,
    among: Callable[[pd.DataFrame], Contrasts],
    adjust: Adjustment,
    level: float,
) -> Comparisons:
    """Estimate and adjust the contrasts in each group. With nesting a group may have one mean, and is left out."""
    shared = means._levels[list(means.by)]
    compared = means._levels.drop(columns=list(means.by))
    groups = [rows for rows in groups_of(shared, means.by) if len(rows) > 1 or not isinstance(method, str)]
    if not groups:
        raise LmpyError("Comparisons need two or more means in a group, and there is one. Choose values with at=.")
    if method in ("pairwise", "revpairwise"):
        check_pairs(groups)
    contrasts = [among(compared.iloc[rows]) for rows in groups]
    families = [adjusted(means._estimates.take(rows), sums, adjust, level) for rows, sums in zip(groups, contrasts)]
    heading, ratios = _as_ratios(means._scale if all(sums.sum_to_zero for sums in contrasts) else None)
    if ratios:
        _refuse_clash(shared, {heading, "null"})

    tables = []
    for rows, sums, family in zip(groups, contrasts, families):
        labels = sums.columns("/" if ratios else "-") | {name: shared[name][rows[0]] for name in shared}
        columns = _estimate_columns(family.estimates, heading, family.limits, ratios)
        tests = ({"null": 1.0} if ratios else {}) | {"t.ratio": family.estimates.t, "p.value": family.p_value}
        tables.append(pd.DataFrame(labels | columns | tests))

    notes = [*means._notes, *dict.fromkeys(note for sums in contrasts for note in sums.notes)]
    if not any(np.isnan(family.estimates.value).any() for family in families):
        notes = [note for note in notes if not note.startswith(NOT_ESTIMABLE)]
    if means._scale and not ratios:
        notes.append(f"Note: contrasts are still on the {means._scale.name} scale. ")
    of_limits, of_tests = adjustment_notes(adjust, families)
    notes += [_level_note(level), *of_limits, *_back_transformed_note(ratios), *of_tests, *_tested_note(ratios)]
    return Comparisons(headed_by_df(pd.concat(tables, ignore_index=True)), means.by, tuple(notes))


def _as_ratios(scale: Scale | None) -> tuple[str, Scale | None]:
    """Return the heading of contrasts, and the scale that turns them into ratios if there is one."""
    if scale and scale.steps == (Step("qlogis"),) and scale.column is None:
        return "odds.ratio", Scale("log odds ratio", (Step("log"),))
    ratios = scale.for_ratios if scale else None
    return "ratio" if ratios else "estimate", ratios


def tested(estimates: Estimates, names: pd.DataFrame, groups: pd.DataFrame, notes: Sequence[str]) -> Comparisons:
    """Return estimates with their 95% intervals and unadjusted tests, labelled by `names` and then by `groups`."""
    _refuse_clash(groups, RESULT_COLUMNS | set(names.columns))
    columns = _estimate_columns(estimates, "estimate", estimates.interval(0.95))
    table = names.join(groups).assign(**columns, **{"t.ratio": estimates.t, "p.value": estimates.p_value})
    return Comparisons(headed_by_df(table), tuple(groups.columns), (*notes, _level_note(0.95)))


def _tested_note(scale: Scale | None) -> list[str]:
    return [f"Tests are performed on the {scale.name} scale "] if scale else []


def _with_letters(means: MarginalMeans, adjust: Adjustment, level: float) -> MarginalMeans:
    """Return the means sorted and with their letters. The table's index keeps their first positions."""
    table = _plain_table(means)
    groups = groups_of(means._levels, means.by)
    check_pairs(groups)
    values = table[estimate_name(table)].to_numpy()
    known = table["SE"].notna().to_numpy()
    groups = [rows[np.argsort(values[rows], kind="stable")] for rows in groups]
    letters = []
    families = []
    for rows in groups:
        alike = np.outer(known[rows], known[rows])
        if len(rows) > 1:
            pairs = Differences([""] * len(rows), *np.triu_indices(len(rows), 1))
            families.append(adjusted(means._estimates.take(rows), pairs, adjust, level))
            differ = families[-1].p_value < 1 - level
            alike[pairs.first[differ], pairs.second[differ]] = alike[pairs.second[differ], pairs.first[differ]] = False
        letters += letters_of(alike)
    notes = (
        *means._notes,
        _level_note(means._level),
        *_back_transformed_note(means._scale),
        *adjustment_notes(adjust, families)[1],
        *_tested_note(means._scale),
        f"significance level used: alpha = {1 - level:g} ",
        "NOTE: Means that share a letter are not shown to differ, nor to be the same. ",
    )
    return replace(means, table=table.iloc[np.concatenate(groups)].assign(**{".group": letters}), notes=notes)
