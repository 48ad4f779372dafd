"""`local_lm`: fit the global model, find each row's coordinates, and settle the bandwidth."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from lmpy.common.errors import DataError, LmpyError
from lmpy.common.options import Count, Formula, Label, NaAction, Size, Tolerance, checked
from lmpy.data.values import Value, as_numbers
from lmpy.design.learning import design_and_frame
from lmpy.design.specification import read, specify, terms_for
from lmpy.fit.fit import Solver
from lmpy.fit.least_squares import fit_frame
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Node, label, spell_name
from lmpy.formula.terms import refuse_absorbed
from lmpy.local.bandwidth import bandwidth_cholesky, cross_validate
from lmpy.local.model import LocalModel
from lmpy.local.smoother import LocalProblem, as_coordinates, default_coordinates
from lmpy.typing import ColumnLike, ContrastsOption, Env, RowOption, TableLike


@checked
def local_lm(
    formula: Formula,
    data: TableLike,
    by: Label | Sequence[Label] | None = None,
    bandwidth: Literal["cv"] | float | ColumnLike | Mapping[str, float] = "cv",
    *,
    subset: RowOption = None,
    weights: RowOption = None,
    offset: RowOption = None,
    contrasts: ContrastsOption = None,
    na_action: NaAction = "omit",
    tol: Tolerance = 1e-7,
    env: Env = None,
    sample: Size | None = 2000,
    seed: Count = 0,
    progress: bool = True,
) -> LocalModel:
    """Fit `lm` afresh at every point, with Gaussian weights on the rows near it.

    At the point u, a row with coordinates v has its weight multiplied by exp(−(v − u)'H⁻¹(v − u) / 2), where H is the
    kernel's covariance matrix.

    Parameters
    ----------
    formula, data, subset, weights, offset, contrasts, na_action, tol, env
        As for `lm`.
    by : str or list of str, optional
        The kernel's coordinates, as columns or expressions. By default, the formula's numeric columns.
    bandwidth : "cv", float or array-like
        The kernel's covariance matrix; a standard deviation for each coordinate, or one for all; or "cv", for the
        standard deviations that minimise the leave-one-out error.
    sample, seed : int
        Cross-validation scores this many rows, drawn with this seed; with None, it scores all. The fit's score,
        `edf` and `sigma` come from up to ten times as many.
    progress : bool
        Whether a long run shows a bar, on a terminal or in a notebook.

    Returns
    -------
    LocalModel

    Examples
    --------
    >>> import lmpy
    >>> mcycle = lmpy.datasets.load("mcycle")
    >>> smooth = lmpy.local_lm("accel ~ times", mcycle)
    >>> round(smooth.bandwidth.iloc[0, 0].item() ** 0.5, 1)
    1.5
    """
    if isinstance(by, float | np.ndarray):
        raise LmpyError("by names the kernel's coordinates. Pass its width as bandwidth=.")
    terms, table = terms_for(formula, data)
    refuse_absorbed(terms, "local_lm cannot absorb factors, since every coefficient varies from place to place.")
    named = [] if by is None else [str(by)] if isinstance(by, str | int) else list(map(str, by))
    # As options, the coordinates are evaluated with the variables, and a row that lacks one is dropped.
    coordinates = {f"by {name}": spell_name(name) if name in table else name for name in named}
    row_options = {"subset": subset, "weights": weights, "offset": offset} | coordinates
    specification = specify(terms, table, row_options, contrasts, na_action, env)
    design, frame = design_and_frame(specification, read(specification, table, row_options).copied(), table.names)
    fit = fit_frame(design, frame, Solver(tol=tol))
    if not fit.solution.rank:
        raise LmpyError("The formula has no coefficient to fit locally.")

    if coordinates:
        nodes = list(map(parse, coordinates.values()))
        values = [frame.variables[f"({key})"] for key in coordinates]
    else:
        nodes = default_coordinates(fit)
        values = [frame.column(frame.columns.values[label(node)]) for node in nodes]
    problem = LocalProblem(fit, as_coordinates(values, nodes), progress)
    if not np.isfinite(problem.coordinates).all():
        raise DataError("Some fitted rows have a missing or infinite coordinate. Name the coordinates with by=.")
    names = _coordinate_names(values, nodes)

    chosen = isinstance(bandwidth, str) and bandwidth == "cv"
    cholesky = bandwidth_cholesky(cross_validate(problem, problem.sample(sample, seed)) if chosen else bandwidth, names)
    return LocalModel(problem, nodes, names, cholesky, problem.sample(sample and 10 * sample, seed), chosen)


def _coordinate_names(values: Sequence[Value], nodes: Sequence[Node]) -> list[str]:
    """Name each coordinate by its expression, with a number for each column of a matrix."""
    names = []
    for value, node in zip(values, nodes):
        width = as_numbers(value).width
        names += [label(node) + (str(j + 1) if width > 1 else "") for j in range(width)]
    return names
