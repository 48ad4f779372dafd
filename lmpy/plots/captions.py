"""The words above a plot of the fit: what its band is, and where the predictors that it does not show are held."""

from collections.abc import Collection

from lmpy.covariance.covariance import Covariance
from lmpy.means.grid import ReferenceGrid, held_values, value_names

NOT_ESTIMABLE = "The fit cannot estimate these means, because some of its terms are aliased."


def band_caption(shape: str, interval: str | None, level: float, test_df: float, covariance: Covariance) -> list[str]:
    """Return the sentences that say what the bands or bars show, or why there are none."""
    if interval is None:
        return []
    if not test_df:
        return ["There are no intervals, because the fit has no residual degrees of freedom."]
    return [f"{shape}: {100 * level:g}% {interval} interval.", *covariance_caption(covariance)]


def covariance_caption(covariance: Covariance) -> list[str]:
    """Return the lines that name a robust covariance in a print-out, as sentences."""
    return [f"{note.strip().rstrip('.')}." for note in covariance.notes]


def held_caption(grid: ReferenceGrid, plotted: Collection[str], given: Collection[str] = ()) -> list[str]:
    """Return sentences on the axes that are not `plotted`. Those `given` were chosen by the user."""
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
