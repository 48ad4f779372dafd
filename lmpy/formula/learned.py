"""What a formula learns from the fitted rows, and applies again to new ones.

`I(x - mean(x))` must subtract the same mean in `predict` as it did in the fit. So a function never summarises a
column by itself. It calls `Context.learn`, which computes the statistic in the fit and looks it up afterwards:

>>> from lmpy.data.values import number
>>> from lmpy.formula.evaluate import Scope
>>> from lmpy.formula.learned import Learned, Stage
>>> from lmpy.formula.parser import parse
>>> centred, learned = parse("x - mean(x)"), Learned()
>>> Scope({"x": number([1, 2, 6])}, 3, {}, learned, Stage.ALL).variable(centred).values
array([-2., -1.,  3.])
>>> list(learned.statistics)
[('mean(x)', 'constant')]
>>> Scope({"x": number([10])}, 1, {}, learned, Stage.NEW).variable(centred).values
array([7.])

The statistics themselves are defined in `statistics.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Literal, TypeVar, cast

from lmpy.common.errors import DataError
from lmpy.data.values import Factor
from lmpy.formula.statistics import Levels, Statistic
from lmpy.formula.syntax import Node

S = TypeVar("S", bound=Statistic)
Kind = Literal["moments", "recurrences", "knots", "levels", "constant"]
Key = tuple[str, Kind]
Reason = Literal["constant", "outside_vector", "whole_column", "user_function", "position", "withheld"]


class Stage(Enum):
    """Which rows an expression is being evaluated on."""

    ALL = auto()  # All the rows to be fitted: learn from them.
    SURVEY = auto()  # One chunk of a source that can be read again: compute statistics to merge later.
    FIRST = auto()  # The first chunk of a source that cannot be read again.
    NEW = auto()  # Any other rows, after the learning is done.


class Pending(Exception):
    """The value cannot be known until this pass over the chunks has ended."""


@dataclass
class Learned:
    """All that one formula has learned.

    Attributes
    ----------
    statistics : of all the fitted rows, by the text of the call and the kind of statistic.
    of_chunk : during a first pass over chunks, the statistics of the current chunk alone.
    fitted_only : expressions such as rank(x) that have values only for the fitted rows, each with the reason.
    """

    statistics: dict[Key, Statistic] = field(default_factory=dict)
    of_chunk: dict[Key, Statistic] = field(default_factory=dict)
    fitted_only: dict[str, Reason] = field(default_factory=dict)


@dataclass(slots=True)
class Context:
    """What a function may know about one call of it. `from_data` says which arguments depend on the data."""

    node: Node
    learned: Learned
    stage: Stage
    from_data: list[bool]

    @property
    def varies(self) -> bool:
        """Whether any argument depends on the data."""
        return any(self.from_data)

    @property
    def sees_all(self) -> bool:
        """Whether the arguments are complete: they hold all the fitted rows, or only constants."""
        return self.stage is Stage.ALL or not self.varies

    def sees_levels(self, factor: Factor) -> bool:
        """Say whether a factor already has all the levels that it will have in the fit."""
        return self.sees_all or (self.stage is Stage.FIRST and factor.order == "declared")

    def require_all_rows(self, what: str, advice: str) -> None:
        """Refuse chunks, for a statistic such as the median that cannot be merged."""
        if not self.sees_all:
            raise DataError(f"The {what} cannot be found exactly from chunks. {advice}")

    def learn(self, kind: Kind, compute: Callable[[], S], what: str, advice: str) -> S:
        """Return a statistic of all the fitted rows, which is computed in the fit and looked up afterwards.

        `what` and `advice` word the error for a source that can be read only once.
        """
        if not self.varies:
            return compute()
        key = (self.node.text, kind)
        statistics = self.learned.statistics
        if key not in statistics and self.stage is Stage.ALL:
            statistics[key] = compute()
        if key in statistics:
            return cast(S, statistics[key])
        if self.stage is not Stage.SURVEY:
            raise DataError(
                f"Finding the {what} takes a first pass, and this source can be read only once. {advice} "
                "Or pass a function that returns the chunks anew."
            )
        self.learned.of_chunk[key] = compute()
        raise Pending

    def with_fitted_levels(self, factor: Factor) -> Factor:
        """Return the factor with its levels in the positions that they have over all the fitted rows."""
        advice = "Declare them, as in factor(x, levels = c(...))."
        if factor.derived and (self.node.text, "levels") not in self.learned.statistics:
            self.require_all_rows("levels", advice)
        context = replace(self, stage=Stage.ALL) if self.sees_levels(factor) else self
        levels = context.learn("levels", lambda: Levels.of(factor), "levels", advice)
        return replace(factor.conformed(levels.as_factor().sorted_levels, "It"), order="declared")
