"""`biglm` and its result: a linear model for data that do not fit in memory."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Protocol, TypeAlias, Unpack

from lmpy.big.passes import add_source, fit_source
from lmpy.big.readers import open_source
from lmpy.common.errors import LmpyError
from lmpy.common.options import Change, Formula, Method, NaAction, Rule, Tolerance, checked
from lmpy.data.table import Table
from lmpy.design.snapshot import Snapshot
from lmpy.design.specification import specify, terms_for
from lmpy.design.vcov import WAYS, is_classical
from lmpy.fit.fit import Solver, rows_not_kept
from lmpy.fit.refit import as_classical, options_of, refuse_robust_without_rows
from lmpy.formula.terms import Terms
from lmpy.formula.update import updated
from lmpy.linear_model import LinearModel
from lmpy.selection.candidates import Candidates
from lmpy.typing import ClusterOption, ContrastsOption, Env, ModelOptions, TableLike, VcovOption

IN_CHUNKS = "a column's name or an expression, since the rows come in chunks"
Expression = Annotated[str | None, Rule(lambda value: isinstance(value, str | None), IN_CHUNKS)]


class Query(Protocol):
    """A table that is not in memory: an Arrow dataset, or one of polars, DuckDB, Ibis or Dask."""

    def head(self, rows: int, /) -> object: ...


SourceLike: TypeAlias = TableLike | Query | Iterable[TableLike] | Callable[[], TableLike | Iterable[TableLike]]


@checked
class BigModel(LinearModel):
    """A fit from `biglm` or `load`: a `LinearModel` that keeps only the R factor of its rows' QR factorisation.

    Whatever needs a value for each row, such as `resid`, raises an error that says so.

    Examples
    --------
    >>> import lmpy
    >>> whiteside = lmpy.datasets.load("whiteside")
    >>> lmpy.biglm("Gas ~ Temp", [whiteside[:20], whiteside[20:]]).nobs
    56
    """

    def add_data(self, chunk: SourceLike, *, progress: bool = True) -> "BigModel":
        """Return the fit with more rows: a table, or any source that `biglm` takes. This fit is not changed.

        What the formula has learned, such as the basis of poly(), stays as it is. A new level is an error
        unless it was declared, or its factor is absorbed.

        Examples
        --------
        >>> import lmpy
        >>> whiteside = lmpy.datasets.load("whiteside")
        >>> first = lmpy.biglm("Gas ~ Temp", [whiteside[:20]])
        >>> first.add_data(whiteside[20:]).nobs, first.nobs
        (56, 20)
        """
        refuse_robust_without_rows(self._fit, "add_data()")
        with open_source(chunk, progress) as chunks:
            return type(self)(add_source(self._fit, chunks), self._snapshot)

    def update(
        self, formula: Change = ". ~ .", data: SourceLike | None = None, **options: Unpack[ModelOptions]
    ) -> "BigModel":
        """Fit a changed model to the source `data`. Without `data`, it can only drop terms, and reads no rows.

        A loaded fit that has a robust covariance must give it up, with `vcov="iid"`. Its rows stay the same.

        Examples
        --------
        >>> import lmpy
        >>> whiteside = lmpy.datasets.load("whiteside")
        >>> lmpy.biglm("Gas ~ Insul * Temp", [whiteside]).update(". ~ . - Insul:Temp").df_residual
        53
        """
        fit = self._fit
        old = self._fit.design.terms
        terms = updated(old, formula)
        vcov = options.get("vcov")
        if isinstance(vcov, str) and vcov == "iid" and fit.design.specification.is_robust:
            fit = as_classical(fit)
            del options["vcov"]
            if data is None and not options and terms.text == updated(old, ". ~ .").text:
                return type(self)(fit, self._snapshot)
        refuse_robust_without_rows(fit, "update()")
        if data is not None:
            merged: dict[str, Any] = options_of(fit, self._snapshot, terms, options)
            return biglm(terms.simplified(), data, **{name: merged[name] for name in merged if name not in WAYS})
        if options or not _only_drops_terms(old, terms, fit.totals.dropped):
            raise LmpyError(f"{rows_not_kept('This update')} Or pass the source as data=.")
        return type(self)(Candidates(fit.design, None, fit).fit(terms, fit.solver), self._snapshot)


def _only_drops_terms(old: Terms, new: Terms, dropped_rows: int) -> bool:
    """Say whether the new terms use only the old predictors, for the same response and on the same rows."""
    if dropped_rows and new.variables.keys() != old.variables.keys():
        return False  # A row that was dropped for a variable that is now gone would have to come back.
    return _fixed_parts(new) == _fixed_parts(old) and new.predictors.keys() <= old.predictors.keys()


def _fixed_parts(terms: Terms) -> list[str]:
    """List what cannot change without the rows: the response, the offsets and the absorbed factors."""
    return [*(node.text for node in (terms.response, *terms.offsets) if node), "|", *terms.absorbed_labels]


@checked
def biglm(
    formula: Formula,
    source: SourceLike,
    *,
    subset: Expression = None,
    weights: Expression = None,
    offset: Expression = None,
    contrasts: ContrastsOption = None,
    na_action: NaAction = "omit",
    method: Method = "auto",
    singular_ok: bool = True,
    tol: Tolerance = 1e-7,
    env: Env = None,
    vcov: VcovOption = None,
    cluster: ClusterOption = None,
    progress: bool = True,
) -> BigModel:
    """Give `lm`'s answer for data that come in chunks, in memory that does not grow with the rows.

    Parameters
    ----------
    formula : str
        As for `lm`. After a bar may come one large factor beside small ones. Memory then grows with its levels.
    source
        A list of tables; a function that returns an iterator of them; an iterator, which is read only once; an
        Arrow dataset; a polars LazyFrame; a DuckDB relation; an Ibis table; or a Dask DataFrame.
    subset, weights, offset : str, optional
        R expressions in the columns.
    contrasts, na_action, method, singular_ok, tol, env
        As for `lm`.
    vcov, cluster
        Refused, since a robust covariance needs the residuals.
    progress : bool
        Whether a long run shows a bar, on a terminal or in a notebook.

    Returns
    -------
    BigModel

    Examples
    --------
    >>> import lmpy
    >>> whiteside = lmpy.datasets.load("whiteside")
    >>> chunks = [whiteside[:10], whiteside[10:40], whiteside[40:]]
    >>> lmpy.biglm("Gas ~ Insul * Temp", chunks).coef.round(4).tolist()
    [6.8538, -2.13, -0.3932, 0.1153]
    """
    solver = Solver(method, tol, singular_ok)
    row_options = {"subset": subset, "weights": weights, "offset": offset}
    if cluster is not None or not is_classical(vcov):
        raise rows_not_kept("A robust or clustered covariance")
    with open_source(source, progress) as chunks:
        terms = terms_for(formula, dict.fromkeys(chunks.names))[0]
        header = Table(dict.fromkeys([*chunks.names, *chunks.index_names]))
        specification = specify(terms, header, row_options, contrasts, na_action, env)
        specification.function = "biglm"
        return BigModel(fit_source(specification, chunks, solver), Snapshot(env=dict(env or {})))
