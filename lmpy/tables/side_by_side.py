"""Several fits in one table, as a paper shows them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, cast

import numpy as np
import pandas as pd

from lmpy.common.errors import LmpyError, first_few
from lmpy.common.options import (
    Digits,
    Label,
    Level,
    Names,
    Rule,
    checked,
    choose,
    is_number,
    list_of,
    rule_for,
)
from lmpy.covariance.covariance import Covariance
from lmpy.data.labels import labels as as_index
from lmpy.fit.fit import Fit
from lmpy.formula.terms import grouping
from lmpy.inference.coefficients import check_exponentiate, slope_units
from lmpy.inference.estimates import coefficient_estimates
from lmpy.means.marginal import listed
from lmpy.model import Model
from lmpy.report.layout import Part
from lmpy.report.printable import PrintDigits, Result
from lmpy.report.rows import check_labels, chosen_rows, shared_rows
from lmpy.tables.paper import Cell, Line, PaperTable, estimate_cells, statistic_cell
from lmpy.typing import ClusterOption, VcovOption

# The columns of `glance`.
StatisticName: TypeAlias = Literal[
    "nobs",
    "r.squared",
    "adj.r.squared",
    "within.r.squared",
    "sigma",
    "statistic",
    "p.value",
    "df",
    "df.residual",
    "logLik",
    "AIC",
    "BIC",
    "deviance",
    "null.deviance",
    "df.null",
]
# Each is checked when it is looked up, so that a misspelling in a list gets a suggestion.
StatisticNames: TypeAlias = Annotated[StatisticName | Sequence[StatisticName], rule_for(Names)]
Entry: TypeAlias = str | float | None  # A cell in a row of the user's own.
_ENTRIES = list_of(Rule(lambda x: x is None or isinstance(x, str | np.bool_ | Real), "text, a number or None"))


# The label of each statistic's row. Its values come from the models.
LABELS = {
    "nobs": "Observations",
    "r.squared": "R-squared",
    "adj.r.squared": "Adj. R-squared",
    "within.r.squared": "Within R-squared",
    "sigma": "Residual SE",
    "statistic": "F statistic",
    "p.value": "F p-value",
    "df": "Model df",
    "df.residual": "Residual df",
    "logLik": "Log likelihood",
    "AIC": "AIC",
    "BIC": "BIC",
    "deviance": "Deviance",
    "null.deviance": "Null deviance",
    "df.null": "Null df",
}
RSS_LABEL = "Residual SS"  # The deviance, if that of every model is a sum of squares.
COUNTS = {LABELS[name] for name in ("nobs", "df", "df.residual", "df.null")}
R_SQUARED = {label for name, label in LABELS.items() if name.endswith("r.squared")}
NEED_SAME_ROWS = (LABELS["logLik"], LABELS["AIC"], LABELS["BIC"], LABELS["deviance"], RSS_LABEL)


class Column(NamedTuple):
    """One model in the table: its fit, the chosen covariance, its statistics, those shown by default, and notes."""

    fit: Fit
    covariance: Covariance
    statistics: Mapping[str, Any]
    foot: Sequence[str]
    notes: Sequence[str]

    @classmethod
    def of(cls, model: Model, vcov: VcovOption, cluster: ClusterOption) -> "Column":
        fit = model._fit.univariate("model_table()")
        covariance = model._covariance(vcov, cluster)
        return cls(fit, covariance, model._statistics(covariance), model._foot, model._table_notes)


@checked
@dataclass(repr=False, eq=False)
class ModelTable(Result):
    """Fits side by side, from `lmpy.model_table`.

    Attributes
    ----------
    estimates, std_errors, p_values : DataFrame
        A row for each coefficient that is shown, under its own name, and a column for each fit.
    conf_low, conf_high : DataFrame
        The same for the limits of the confidence intervals.
    statistics : DataFrame
        A row for each statistic that is shown.
    absorbed : DataFrame
        A row for each absorbed factor, which is True for the fits that absorb it.
    responses, notes : tuple of str
    stars : tuple of float
        The p-values below which an estimate gets one star, two stars, and so on.
    caption, label : str or None

    Examples
    --------
    >>> import lmpy
    >>> from lmpy import datasets, lm
    >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
    >>> lmpy.model_table(fit).statistics.round(3)["(1)"].tolist()
    [56.0, 0.928, 0.924, 0.323]
    """

    estimates: pd.DataFrame
    std_errors: pd.DataFrame
    p_values: pd.DataFrame
    conf_low: pd.DataFrame
    conf_high: pd.DataFrame
    _: KW_ONLY
    statistics: pd.DataFrame
    absorbed: pd.DataFrame
    responses: tuple[str, ...]
    notes: tuple[str, ...]
    digits: int
    stars: tuple[float, ...]
    caption: str | None
    label: str | None
    _conf_int: bool
    _row_labels: tuple[str, ...]
    _labels: dict[str, str]
    _extra_rows: dict[str, list[Entry]]

    @property
    def cells(self) -> pd.DataFrame:
        """The table as it is printed, with text in every cell. A row of errors or intervals has an empty label.

        Examples
        --------
        >>> import lmpy
        >>> fit = lmpy.lm("Gas ~ Temp", lmpy.datasets.load("whiteside"))
        >>> lmpy.model_table(fit, keep="Temp", statistics="nobs").cells["(1)"].tolist()
        ['Gas', '-0.290***', '(0.042)', '56']
        """
        names, rows = zip(*self._paper(None).lines)
        return pd.DataFrame([list(map(str, row)) for row in rows], as_index(list(names)), self.estimates.columns)

    def to_latex(self, digits: PrintDigits | None = None, *, booktabs: bool = False) -> str:
        r"""Return the table and its notes as LaTeX, with the decimal points in line. With a caption, it is a float.

        Parameters
        ----------
        digits : int, optional
            Decimals, in place of the table's own.
        booktabs : bool
            Whether to draw the rules with the booktabs package. Otherwise no package is needed.

        Returns
        -------
        str

        Examples
        --------
        >>> import lmpy
        >>> fit = lmpy.lm("Gas ~ Temp", lmpy.datasets.load("whiteside"))
        >>> print(lmpy.model_table(fit).to_latex(booktabs=True))
        \begin{tabular}{lr@{}l}
        \toprule
        ...
        Temp & \(-\)0&.290\textsuperscript{***} \\
        ...
        """
        return self._paper(digits).to_latex(self.label, booktabs)

    def _report(self, digits: int | None) -> list[Part]:
        return self._paper(digits).parts(len(self.stars))

    def _paper(self, digits: int | None) -> PaperTable:
        """Return the table's cells, rounded to these decimals or else to its own."""
        decimals = digits or self.digits
        tables = (self.estimates, self.std_errors, self.p_values, self.conf_low, self.conf_high)
        coefficients: list[Line] = []
        for label, *values in zip(self._row_labels, *(table.to_numpy() for table in tables)):
            estimates, under = zip(*(self._estimate_cells(decimals, *of_one_fit) for of_one_fit in zip(*values)))
            coefficients += [(label, estimates), ("", under)]
        responses = ("Response", [Cell(self._labels.get(name, name)) for name in self.responses])
        absorbed: list[Line] = [
            (f"{self._labels.get(name, name)} fixed effects", [Cell("Yes" if absorbs else "No") for absorbs in row])
            for name, row in zip(self.absorbed.index, self.absorbed.to_numpy())
        ]
        statistics: list[Line] = [
            (name, [_statistic_cell(name, value, decimals) for value in row])
            for name, row in zip(self.statistics.index, self.statistics.to_numpy())
        ]
        extra: list[Line] = [
            (name, [_entry_cell(entry, decimals) for entry in row]) for name, row in self._extra_rows.items()
        ]
        blocks: list[list[Line]] = [[responses], coefficients, absorbed + extra, statistics]
        return PaperTable(list(self.estimates.columns), blocks, self.notes, self.caption)

    def _estimate_cells(self, digits: int, value: float, error: float, p: float, *limits: float) -> tuple[Cell, Cell]:
        stars = sum(p < level for level in self.stars)
        return estimate_cells(value, error, limits if self._conf_int else None, stars, digits)


def _is_count(label: str) -> bool:
    return label in COUNTS or label.startswith("Levels of ")


def _statistic_cell(name: str, value: float, decimals: int) -> Cell:
    if name in R_SQUARED and not math.isnan(value):  # A share that rounds to zero is best shown as zero.
        return Cell(numbers=(f"{value:z.{decimals}f}",))
    return statistic_cell(value, _is_count(name), decimals)


def _entry_cell(entry: Entry, decimals: int) -> Cell:
    if entry is None or isinstance(entry, str):
        return Cell(" ".join((entry or "").split()))
    if isinstance(entry, bool | np.bool_):
        return Cell("Yes" if entry else "No")
    return statistic_cell(float(entry), isinstance(entry, Integral), decimals)


def _extra_rows(rows: Mapping[str, Sequence[Entry]], fits: int) -> dict[str, list[Entry]]:
    """Return a copy of the user's own rows, after refusing one that lacks an entry for each of so many fits."""
    for name, row in rows.items():
        _ENTRIES.check(f"rows[{name!r}]", row)
        if len(row) != fits:
            raise LmpyError(f"rows[{name!r}] must have an entry for each fit: {fits}, not {len(row)}.")
    return {str(name): list(row) for name, row in rows.items()}


def _estimate_tables(
    columns: Mapping[str, Column], places: list[list[str]], shown: pd.Index, level: float, exponentiate: bool
) -> list[pd.DataFrame]:
    """Return the tables of estimates, errors, p-values, and lower and upper limits. `places` are each fit's rows."""
    by_fit = {}
    for (heading, column), names in zip(columns.items(), places):
        estimates = coefficient_estimates(column.fit, column.covariance)
        value = estimates.value
        error = estimates.error
        limits = np.array(estimates.interval(level))
        if exponentiate:
            check_exponentiate(column.fit)
            with np.errstate(over="ignore"):
                value = np.exp(value)
                error = value * error  # By the delta method.
                limits = np.exp(limits)
        values = (value, error, estimates.p_value, *limits)
        by_fit[heading] = pd.DataFrame(dict(enumerate(values)), names).reindex(shown)
    return [pd.DataFrame({heading: table[j] for heading, table in by_fit.items()}) for j in range(5)]


def _absorbed(columns: Mapping[str, Column]) -> pd.DataFrame:
    """Return which fits absorb each factor. a:b and b:a are one row, and so are a and factor(a)."""
    names: dict[frozenset[str], str] = {}
    keys = {}
    for heading, (fit, *_) in columns.items():
        keys[heading] = [frozenset(grouping(node).text for node in term) for term in fit.design.terms.absorbed]
        for key, factor in zip(keys[heading], fit.design.absorbed):
            names.setdefault(key, factor.name)
    absorbs = {heading: [key in absorbed for key in names] for heading, absorbed in keys.items()}
    return pd.DataFrame(absorbs, as_index(list(names.values())), dtype=bool)


def _foot(columns: Mapping[str, Column], names: Names | None) -> pd.DataFrame:
    """Return a row for each chosen statistic, with NaN for a model that lacks it."""
    defaults = [name for column in columns.values() for name in column.foot if name in column.statistics]
    # A model may have rows of its own, such as those of its random terms, whose names are their labels.
    labels = LABELS | {name: name for name in sorted(defaults, key=_is_count, reverse=True) if name not in LABELS}
    if names is None:
        names = [name for name in labels if name in defaults]
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    chosen = [choose("Each of statistics", name, labels) for name in names]
    values = {
        heading: [np.ravel(column.statistics.get(name, np.nan))[0] for name in chosen]
        for heading, column in columns.items()
    }
    if all(column.fit.deviance_is_rss for column in columns.values()):
        labels["deviance"] = RSS_LABEL
    return pd.DataFrame(values, [labels[name] for name in chosen], dtype=float)


def _legend(stars: Sequence[float], conf_int: bool, level: float) -> str:
    """Return the note that says what stands under each estimate, and what the stars mean."""
    under = f"{100 * level:.10g}% confidence intervals in brackets." if conf_int else "Standard errors in parentheses."
    marks = [f"{'*' * number} p < {p:g}" for number, p in enumerate(stars, 1)]
    return f"{under} {', '.join(reversed(marks))}".strip()


def _shared_notes(columns: Mapping[str, Column]) -> list[str]:
    """Return each note on a model or its covariance once, with the headings of its fits unless it is about all."""
    headings: dict[str, list[str]] = {}
    for heading, column in columns.items():
        for note in (*column.notes, *(column.covariance.of_coefficients().notes or ["Standard errors: classical"])):
            headings.setdefault(note, []).append(heading)
    return [
        note if len(about) == len(columns) else f"{note.rstrip('.')}, for {' and '.join(about)}"
        for note, about in headings.items()
    ]


def _aliasing_note(
    heading: str, fit: Fit, names: Sequence[str], labels: Mapping[str, str], shown: pd.Index
) -> list[str]:
    """Say which of the `shown` coefficients the data do not determine. `names` are the fit's rows in the table."""
    dependent, aliased = fit.dependence(pd.Index(names).isin(shown))
    if not (len(dependent) and len(fit.aliased)):
        return []
    label_of = dict(zip(np.arange(len(names))[fit.design.order], (labels[name] for name in names)))
    these, others = (first_few(label_of[j] for j in columns) for columns in (dependent, aliased))
    return [f"In {heading}, the data do not determine {these}: the values depend on the aliased {others}."]


def _cautions(fits: Sequence[Fit], statistics: pd.DataFrame) -> list[str]:
    """Return notes on the unit of any time's slope, and on statistics that cannot be compared along their rows."""
    notes = list(dict.fromkeys(note for fit in fits for note in slope_units(fit.design)))
    shown = statistics.index.intersection(list(NEED_SAME_ROWS))
    if shown.size and len({(fit.design.responses[0], fit.nobs) for fit in fits}) > 1:
        notes.append(f"The fits differ in their responses or rows, so {' and '.join(shown)} cannot be compared.")
    return notes


_P_VALUES = list_of(Rule(lambda p: is_number(p) and 0 < p < 1, "a p-value"))


StarLevels: TypeAlias = Annotated[
    Sequence[float],
    Rule(lambda x: _P_VALUES.accepts(x) and len(set(x)) == len(x), "different p-values, such as [0.1, 0.05, 0.01]"),
]


# LaTeX has no way to escape a character in the key of a \label.
LatexLabel: TypeAlias = Annotated[
    str,
    Rule(
        lambda x: isinstance(x, str) and bool(re.fullmatch(r"[\w:./+ -]+", x)),
        "made of letters, digits, spaces and :._-+/, such as 'tab:wages'",
    ),
]


def _by_heading(fits: Sequence[Model | Mapping[str, Model]], names: Sequence[str] | None) -> dict[str, Model]:
    """Return the models under their headings: the keys of a dict, the `names`, or else (1), (2) and so on."""
    if len(fits) == 1 and isinstance(fits[0], Mapping):
        if names is not None:
            raise LmpyError("The keys of a dict of fits are its headings. Leave out names=.")
        names = list(fits[0])
        fits = list(fits[0].values())
    models = [fit for fit in fits if isinstance(fit, Model)]
    if not fits or len(models) < len(fits):
        raise LmpyError(
            "model_table takes one or more models with coefficients, each as an argument of its own. "
            "A local fit has none, and a fit with Error() has its tests in its own anova()."
        )
    headings = [f"({i})" for i, _ in enumerate(models, 1)] if names is None else list(map(str, names))
    if not len(set(headings)) == len(headings) == len(models):
        raise LmpyError(f"names must be {len(models)} different headings, one for each fit.")
    return dict(zip(headings, models))


def _for_each_fit(vcov: VcovOption | Sequence[VcovOption], fits: int) -> list[VcovOption]:
    """Return the choice of covariance for each of so many fits."""
    if isinstance(vcov, list | tuple | range) or getattr(vcov, "ndim", None) == 1:
        kinds = list(cast(Sequence[VcovOption], vcov))
        if len(kinds) != fits:
            raise LmpyError(f"A list for vcov must have an entry for each fit: {fits}, not {len(kinds)}.")
        return kinds
    if fits > 1 and hasattr(vcov, "shape"):
        raise LmpyError("A matrix is the covariance of one fit. Give vcov a list, with an entry for each fit.")
    return [cast(VcovOption, vcov)] * fits


@checked
def model_table(
    *fits: Model | Mapping[str, Model],
    names: Sequence[Label] | None = None,
    keep: Names | None = None,
    drop: Names | None = None,
    labels: Mapping[str, str] | None = None,
    statistics: StatisticNames | None = None,
    rows: Mapping[str, Sequence[Entry]] | None = None,
    notes: Names | None = None,
    stars: bool | StarLevels = True,
    conf_int: bool = False,
    level: Level | None = None,
    exponentiate: bool = False,
    digits: Digits = 3,
    caption: str | None = None,
    label: LatexLabel | None = None,
    vcov: VcovOption | Sequence[VcovOption] = None,
    cluster: ClusterOption = None,
) -> ModelTable:
    r"""Put several fits side by side, to print or to export with `to_markdown`, `to_latex` or `to_html`.

    Parameters
    ----------
    *fits : fits from `lm`, `glm`, `lmer`, `aov` or their kin
        Or one dict of them, whose keys are the headings.
    names : list of str, optional
        The heading of each column.
    keep, drop : str or list of str, optional
        The coefficients to show, in this order, and those to leave out. A term's name stands for all its coefficients.
    labels : dict, optional
        The text to show for a coefficient, a term, a variable, a response or an absorbed factor.
    statistics : str or list of str, optional
        The rows at the foot, named as the columns of `glance`. By default "nobs", "r.squared",
        "adj.r.squared" and "sigma", with "within.r.squared" if a fit absorbs factors; for `glm`, "nobs", "logLik"
        and "AIC"; for `lmer`, "nobs", "sigma", and the levels and standard deviations of the random terms.
        A model that lacks a statistic has a blank.
    rows : dict, optional
        Rows of your own, above the statistics. Each label has a list with an entry for each fit: text, a number,
        True or False for "Yes" or "No", or None for a blank.
    notes : str or list of str, optional
        Lines to put under the table, after its own notes.
    stars : bool or list of float
        An estimate gets a star for each of these that its p-value is below. True is [0.05, 0.01, 0.001].
    conf_int : bool
        Whether to show confidence intervals in place of standard errors.
    level : float, optional
        The confidence of those intervals, by default 0.95.
    exponentiate : bool
        Whether to show exp() of the estimates and limits, such as odds ratios, as in `Model.tidy`. A standard error
        is then that of the ratio, by the delta method. The stars test a ratio of 1.
    digits : int
        Decimals.
    caption : str, optional
    label : str, optional
        The key for LaTeX's ``\ref``. It needs a caption.
    vcov, cluster
        As for `Model.vcov`. `vcov` may be a list, with an entry for each fit.

    Returns
    -------
    ModelTable

    Examples
    --------
    >>> from lmpy import datasets, lm, model_table
    >>> whiteside = datasets.load("whiteside")
    >>> fits = {"Pooled": lm("Gas ~ Temp", whiteside), "By period": lm("Gas ~ Insul * Temp", whiteside)}
    >>> model_table(fits, keep="Temp", labels={"Temp": "Temperature"}, statistics="nobs").cells
                     Pooled  By period
    Response            Gas        Gas
    Temperature   -0.290***  -0.393***
                    (0.042)    (0.022)
    Observations         56         56
    """
    models = _by_heading(fits, names)
    kinds = _for_each_fit(vcov, len(models))
    if level is not None and not conf_int:
        raise LmpyError("level is the confidence of intervals. Add conf_int=True, or set the stars' levels in stars=.")
    if label and not caption:
        raise LmpyError("LaTeX numbers only a table that has a caption, so label= needs caption=. Rows take labels=.")
    if isinstance(stars, bool | np.bool_):
        stars = (0.05, 0.01, 0.001) if stars else ()
    stars = sorted(map(float, stars), reverse=True)
    level = level or 0.95
    labels = labels or {}
    columns = {heading: Column.of(model, kind, cluster) for (heading, model), kind in zip(models.items(), kinds)}

    responses = [column.fit.design.responses[0] for column in columns.values()]
    absorbed = _absorbed(columns)
    coefficients, places = shared_rows(column.fit.design for column in columns.values())
    check_labels(labels, coefficients, [*responses, *absorbed.index])
    row_labels = {row.name: row.label(labels) for row in coefficients}
    shown = as_index([row.name for row in chosen_rows(coefficients, keep, drop)])
    foot = _foot(columns, statistics)

    lines = [_legend(stars, conf_int, level), *_shared_notes(columns)]
    if exponentiate:
        lines.append("Estimates are exp(coefficient)" + ("." if conf_int else ", with errors by the delta method."))
    for (heading, column), row_names in zip(columns.items(), places):
        lines += _aliasing_note(heading, column.fit, row_names, row_labels, shown)
    lines += _cautions([column.fit for column in columns.values()], foot)
    return ModelTable(
        *_estimate_tables(columns, places, shown, level, exponentiate),
        statistics=foot,
        absorbed=absorbed,
        responses=tuple(responses),
        notes=(*lines, *listed(notes)),
        digits=digits,
        stars=tuple(stars),
        caption=caption,
        label=label,
        _conf_int=conf_int,
        _row_labels=tuple(row_labels[name] for name in shown),
        _labels=dict(labels),
        _extra_rows=_extra_rows(rows or {}, len(models)),
    )
