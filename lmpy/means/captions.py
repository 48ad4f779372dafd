"""The words above a plot of the fit: what its band is, and where the predictors that it does not show are held."""

from collections.abc import Collection

from lmpy.covariance.covariance import Covariance
from lmpy.data.values import PLAIN_NUMBERS, Numbers, Value, as_factor
from lmpy.means.grid import ReferenceGrid

NOT_ESTIMABLE = "The fit cannot estimate these means, because some of its terms are aliased."


def value_names(values: Value, digits: int = 6) -> list[str]:
    """Each value as short text."""
    if isinstance(values, Numbers) and values.kind in PLAIN_NUMBERS:
        return [f"{value:.{max(digits, len(f'{abs(value):.0f}'))}g}" for value in values.values]
    factor = as_factor(values)
    return [factor.levels[code] for code in factor.codes]


def band_caption(
    shape: str, interval: str | None, level: float, residual_df: float, covariance: Covariance
) -> list[str]:
    if interval is None:
        return []
    if not residual_df:
        return ["There are no intervals, because the fit has no residual degrees of freedom."]
    return [f"{shape}: {100 * level:g}% {interval} interval.", *covariance_caption(covariance)]


def covariance_caption(covariance: Covariance) -> list[str]:
    """The lines that name a robust covariance in a print-out, as sentences."""
    return [f"{note.strip().rstrip('.')}." for note in covariance.notes]


def held_values(grid: ReferenceGrid, shown: Collection[str], given: Collection[str]) -> list[str]:
    """Write "x = 3.2" for each axis that has one value and is not `shown`. Those `given` get more digits."""
    held = []
    for name, axis in grid.axes.items():
        if name in shown or len(axis) > 1:
            continue
        if isinstance(axis, Numbers) and axis.width > 1:
            held.append(f"{name} = its means")
        else:
            held.append(f"{name} = {value_names(axis, 6 if name in given else 4)[0]}")
    if "offset" in grid.design.specification.row_options:
        held.append("offset = its mean")
    return held


def held_caption(grid: ReferenceGrid, plotted: Collection[str], given: Collection[str] = ()) -> list[str]:
    """Sentences on the axes that are not `plotted`. Those `given` were chosen by the user."""
    held = held_values(grid, plotted, given)
    averaged = [
        f"{name} ({_listed(value_names(axis))})" if name in given else name
        for name, axis in grid.axes.items()
        if name not in plotted and len(axis) > 1
    ]
    absorbed = [factor.name for factor in grid.design.absorbed]
    parts = {"Held at": held, "Averaged over": averaged, "At the average effect of": absorbed}
    return [f"{start} {_listed(names)}." for start, names in parts.items() if names]


def _listed(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
