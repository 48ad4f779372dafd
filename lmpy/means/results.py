"""`MarginalMeans`, and the `Comparisons` between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from lmpy.errors import LmpyError, first_few
from lmpy.inference.distributions import for_each_df, range_p_value, range_quantile
from lmpy.inference.estimates import Estimates
from lmpy.linalg.blas import Array
from lmpy.means.scale import Scale
from lmpy.numerals import format_number
from lmpy.options import Level, checked
from lmpy.report.layout import Part
from lmpy.report.means import means_report
from lmpy.report.printable import Result

Adjustment: TypeAlias = Literal["tukey", "holm", "bonferroni", "none"]


MOST_COMPARISONS = 1_000_000


RESULT_COLUMNS = {"emmean", "SE", "df", "lower.CL", "upper.CL", "contrast", "estimate", "t.ratio", "p.value"}


@dataclass(repr=False, eq=False)
class Comparisons(Result):
    """Differences between marginal means.

    Attributes
    ----------
    table : DataFrame
        `contrast`, any `by` columns, `estimate`, `SE`, `df`, `lower.CL`, `upper.CL`, `t.ratio` and `p.value`.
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

    def _report(self) -> list[Part]:
        return means_report(self.table, self.by, self.notes)

    def _markup(self) -> list[Part]:
        return means_report(self.table, [], self.notes)


@checked
@dataclass(repr=False, eq=False)
class MarginalMeans(Comparisons):
    """Estimated marginal means.

    Attributes
    ----------
    table : DataFrame
        The levels, then `emmean`, `SE`, `df`, `lower.CL` and `upper.CL`; NaN where not estimable.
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
    ) -> "MarginalMeans":
        """The result for these estimates. It serves `emmeans`, and is not part of the public interface.

        `levels` has a row for each estimate, and its `by` columns divide them into groups of any sizes. `name` heads
        the estimates. With a `scale` they are back-transformed, and headed "response". The lines about the
        confidence level and the back-transformation are added to `notes` here.
        """
        name, levels = "response" if scale else name, levels.reset_index(drop=True)
        if clash := set(levels) & (RESULT_COLUMNS | {name}):
            raise LmpyError(f"The column {first_few(clash)} has the name of a column of the result. Rename it.")
        table = levels.assign(**estimate_columns(estimates, name, estimates.interval(level), scale))
        shown = (*notes, level_note(level), *back_transformed_note(scale))
        return cls(table, tuple(by), shown, estimates, level, levels, tuple(notes), scale)

    def pairs(self, adjust: Adjustment = "tukey", level: Level | None = None) -> Comparisons:
        """Compare every pair of means, within each `by` group.

        Parameters
        ----------
        adjust : {"tukey", "holm", "bonferroni", "none"}
            The adjustment for multiple comparisons. Holm's method has no intervals, so it uses Bonferroni's.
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
        return _pairs(self, adjust, self._level if level is None else level)


def estimate_columns(
    estimates: Estimates, name: str, limits: tuple[Array, Array], scale: Scale | None = None
) -> dict[str, Array]:
    """The columns that tables of means and of contrasts share."""
    value, error, (lower, upper) = (
        scale.undo(estimates, limits) if scale else (estimates.value, estimates.error, limits)
    )
    return {name: value, "SE": error, "df": estimates.df, "lower.CL": lower, "upper.CL": upper}


def back_transformed_note(scale: Scale | None) -> list[str]:
    return [f"Intervals are back-transformed from the {scale.name} scale "] if scale else []


def level_note(level: float) -> str:
    return f"Confidence level used: {format_number(level)} "


def _mean_labels(levels: pd.DataFrame) -> list[str]:
    """What each mean is called in a contrast. A bare number would be unclear, so it gets its column's name."""
    columns = []
    for name, column in levels.items():
        texts = [format_number(value) if isinstance(value, float) else str(value) for value in column]
        numeric = all(text.replace(".", "").lstrip("-").isdigit() for text in texts)
        columns.append([f"{name}{text}" if numeric else text for text in texts])
    joined = [" ".join(parts) for parts in zip(*columns)]
    return [f"({name})" if any(sign in name for sign in "-+*/") else name for name in joined]


def _family_size(tests: int) -> float:
    """The k for which k(k − 1)/2 = tests. As in R's emmeans, only the estimable pairs are counted as tests."""
    return (1 + math.sqrt(1 + 8 * tests)) / 2


def _adjusted(family: Estimates, adjust: Adjustment, level: float) -> tuple[Array, tuple[Array, Array]]:
    """P-values and intervals adjusted for the m estimable comparisons among k means.

    Tukey: p = P(Q > √2·|t|), where Q is the studentized range of k means.
    Bonferroni: m·p, with intervals at the level 1 − (1 − level)/m.
    Holm: the i-th smallest p is multiplied by m − i + 1, and raised if need be to keep the order.
    """
    p, tests = family.p_value, int(np.sum(~np.isnan(family.value)))
    if adjust == "none" or tests <= 1:
        return p, family.interval(level)
    if adjust == "tukey":
        means = _family_size(tests)
        for df in np.unique(family.df[family.df > 0]):
            p[family.df == df] = range_p_value(math.sqrt(2) * np.abs(family.t[family.df == df]), means, df)
        return p, family.within(for_each_df(lambda df: range_quantile(level, means, df), family.df) / math.sqrt(2))
    if adjust == "holm":
        order = np.argsort(p)[:tests]
        p[order] = np.maximum.accumulate(p[order] * np.arange(tests, 0, -1))
    else:
        p *= tests
    return np.minimum(p, 1.0), family.interval(1 - (1 - level) / tests)


def _pairs(means: MarginalMeans, adjust: Adjustment, level: float) -> Comparisons:
    """The difference (lᵢ − lⱼ)β for each pair i < j. Each `by` group is adjusted as its own family."""
    levels, by = means._levels, list(means.by)
    size = len(levels) // (levels.groupby(by).ngroups if by else 1)
    if size < 2 or len(levels) * (size - 1) // 2 > MOST_COMPARISONS:
        raise LmpyError(
            f"pairs() makes from 1 to {MOST_COMPARISONS:,} comparisons, and these {len(levels):,} means have "
            f"{len(levels) * (size - 1) // 2:,}. Choose values with at=."
        )
    first, second = np.triu_indices(size, 1)
    names = _mean_labels(levels.drop(columns=by).iloc[:size])
    contrasts = [f"{names[i]} - {names[j]}" for i, j in zip(first.tolist(), second.tolist())]
    families, counts = [], []
    for start in range(0, len(levels), size):
        family = means._estimates.take(slice(start, start + size)).differences(first, second)
        counts.append(int(np.sum(~np.isnan(family.value))))
        p, limits = _adjusted(family, adjust, level)
        columns = {"contrast": contrasts} | {name: levels[name].iloc[start] for name in by}
        tests = {"t.ratio": family.t, "p.value": p}
        families.append(pd.DataFrame(columns | estimate_columns(family, "estimate", limits) | tests))

    notes = [*means._notes, level_note(level), *(_adjustment_notes(adjust, counts) if size > 2 else ())]
    return Comparisons(pd.concat(families, ignore_index=True), means.by, tuple(notes))


def _adjustment_notes(adjust: str, counts: list[int]) -> list[str]:
    """The lines that name the adjustment. `counts` has the number of comparisons in each family."""
    if adjust == "none":
        return []
    varying = len(set(counts)) > 1
    if adjust == "tukey":
        size = format_number(_family_size(counts[0]))
        family = "varying family sizes" if varying else f"comparing a family of {size} estimates"
        limits = tests = f"tukey method for {family}"
    else:
        number = "varying numbers of" if varying else counts[0]
        limits, tests = f"bonferroni method for {number} estimates", f"{adjust} method for {number} tests"
    return [f"Conf-level adjustment: {limits} ", f"P value adjustment: {tests} "]
