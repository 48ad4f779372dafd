"""What a formula learns in a fit, and keeps for new rows.

`I(x - mean(x))` must subtract the same mean in `predict` as it did in the fit. So a function never looks at
a whole column for itself: it asks its `Site` to `learn`, and gets the remembered answer if there is one.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, TypeVar

from lmpy.columns.values import Factor
from lmpy.errors import DataError
from lmpy.formula.statistics import Levels
from lmpy.formula.syntax import Node

T = TypeVar("T")


class Stage(Enum):
    """Which rows an expression is being evaluated on."""

    ALL = auto()  # All that will be fitted: learn from them.
    SURVEY = auto()  # One chunk of a source that can be read again: gather statistics.
    FIRST = auto()  # The first chunk of a source that cannot be read again.
    NEW = auto()  # Others, after the learning is done.


class Pending(Exception):
    """The value cannot be known until this pass over the chunks has ended."""


@dataclass
class Memory:
    """
    Attributes
    ----------
    learned : by the text of the call that asked.
    gathered : during a survey, the statistics of the chunk at hand.
    tied : expressions that have values only for the fitted rows, with the reason.
    """

    learned: dict[str, Any] = field(default_factory=dict)
    gathered: dict[str, Any] = field(default_factory=dict)
    tied: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class Site:
    """One call of a function. `from_data` says which of its arguments vary with the rows."""

    node: Node
    memory: Memory
    rows: Stage
    from_data: list[bool]

    @property
    def varies(self) -> bool:
        return any(self.from_data)

    @property
    def sees_all(self) -> bool:
        return self.rows is Stage.ALL or not self.varies

    def sees_levels(self, factor: Factor) -> bool:
        """Whether these are all the levels that the fit will have."""
        return self.sees_all or (self.rows is Stage.FIRST and factor.order == "declared")

    def learn(self, topic: str, compute: Callable[[], T], mend: str, mergeable: bool = True) -> T:
        """The statistic of all the fitted rows. `mend` says what to write where it cannot be had."""
        if not self.varies:
            return compute()
        key, learned = f"{topic} of {self.node.text}", self.memory.learned
        if key in learned:
            return learned[key]
        if self.rows is Stage.ALL:
            learned[key] = compute()
            return learned[key]
        if not mergeable:
            raise DataError(f"The {topic} cannot be found exactly from chunks. {mend}")
        if self.rows is not Stage.SURVEY:
            raise DataError(
                f"Finding the {topic} takes a first pass, and this source can be read only once. {mend} "
                "Or pass a function that returns the chunks anew."
            )
        self.memory.gathered[key] = compute()
        raise Pending

    def numbered(self, factor: Factor) -> Factor:
        """The factor with its levels in the positions that they have over all the fitted rows."""
        site = replace(self, rows=Stage.ALL) if self.sees_levels(factor) and not factor.derived else self
        mend = "Declare them, as in factor(x, levels = c(...))."
        levels = site.learn("levels", lambda: Levels.of(factor), mend, mergeable=not factor.derived)
        return replace(factor.conformed(levels.empty.sorted_levels, "It"), order="declared")
