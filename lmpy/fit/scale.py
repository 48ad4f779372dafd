"""The way back from a transformed response, such as log(y + 1), to the response itself.

The expression is read from the outside in, as steps that can each be undone. For 2 * sqrt(y), a mean of 6 is
halved and then squared. Its standard error is multiplied by the slope of each step, which is the delta method:

>>> from lmpy import datasets, lm
>>> design = lm("2 * sqrt(breaks) ~ wool", datasets.load("warpbreaks"))._fit.design
>>> mean, error, limits = np.array([6.0]), np.array([0.5]), (np.array([-1.0]), np.array([8.0]))
>>> value, error, limits = Scale.of(design.terms.response, design).undo(mean, error, limits)
>>> np.ravel([value, error, *limits]).tolist()
[9.0, 1.5, 0.0, 16.0]
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError, count, warn
from lmpy.data.values import as_vector, number
from lmpy.design.design import Design
from lmpy.formula.evaluate import Scope
from lmpy.formula.learned import Stage
from lmpy.formula.syntax import Call, Chain, Name, Node, name_node


class Inverse(NamedTuple):
    """The inverse of a function, its derivative, and the least and greatest values that the function can give."""

    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    least: float = -math.inf
    greatest: float = math.inf


INVERSES = {
    "log": Inverse(np.exp, np.exp),
    "exp": Inverse(np.log, np.reciprocal, 0.0),
    "asin": Inverse(np.sin, np.cos, -math.pi / 2, math.pi / 2),
    "asinh": Inverse(np.sinh, np.cosh),
    "atanh": Inverse(np.tanh, lambda x: np.cosh(x) ** -2),
    "qlogis": Inverse(special.expit, lambda x: special.expit(x) * special.expit(-x)),
    "qcauchy": Inverse(lambda x: np.arctan2(1, -x) / math.pi, lambda x: 1 / (math.pi * (1 + x * x))),
    "cloglog": Inverse(lambda x: -np.expm1(-np.exp(x)), lambda x: np.exp(x - np.exp(x))),
    "qnorm": Inverse(special.ndtr, lambda x: np.exp(-x * x / 2) / math.sqrt(2 * math.pi)),
}


class Step(NamedTuple):
    """One operation on y: "times", "plus" or "power" with its constant, or a function in `INVERSES`."""

    operation: str
    constant: float = 1.0

    def inverse(self) -> Inverse:
        """Return the inverse of this operation."""
        c = self.constant
        if self.operation == "times":
            return Inverse(lambda x: x / c, lambda x: np.full_like(x, 1 / c))
        if self.operation == "plus":
            return Inverse(lambda x: x - c, np.ones_like)
        if self.operation != "power":
            return INVERSES[self.operation]
        return Inverse(lambda x: np.copysign(abs(x) ** (1 / c), x), lambda x: abs(x) ** (1 / c - 1) / c, 0.0)


STEPS = {name: [Step(name)] for name in INVERSES} | {
    "(": [],
    "I": [],
    "+": [],
    "-": [Step("times", -1)],
    "sqrt": [Step("power", 0.5)],
    "log2": [Step("times", 1 / math.log(2)), Step("log")],
    "log10": [Step("times", 1 / math.log(10)), Step("log")],
    "log1p": [Step("log"), Step("plus", 1)],
    "expm1": [Step("plus", -1), Step("exp")],
}


@dataclass(frozen=True)
class Scale:
    """The transformation that takes the response to the scale of X·β.

    Attributes
    ----------
    name : what a print-out calls it.
    steps : its operations, from the outermost to the innermost.
    column : the column of the data that the formula transforms. It is None if only the mean is transformed.
    """

    name: str
    steps: tuple[Step, ...]
    column: str | None = None

    @classmethod
    def of(cls, response: Node | None, design: Design) -> "Scale | None":
        """Read the transformation from the formula, or return None if there is none. One with no inverse is refused."""
        steps: list[Step] = []
        node = response
        while node is not None and not isinstance(node, Name):
            outer, node = _outermost(node, design)
            steps += outer
        if response is None or node is None or not steps:
            return None
        return cls(scale_name(response), tuple(steps), node.name)

    @property
    def is_linear(self) -> bool:
        """Whether the transformation is a straight line, which takes a mean to a mean."""
        return all(step.operation in ("times", "plus") for step in self.steps)

    def undo(self, means: Array, error: Array, limits: tuple[Array, Array]) -> tuple[Array, Array, tuple[Array, Array]]:
        """Return g⁻¹(mean), its standard error |dg⁻¹/dx|·error, and g⁻¹ of each limit, for the transformation g.

        A limit that g cannot give, such as a negative square root, moves to the nearest value that it can.
        """
        value = means
        ends = np.array(limits)
        with np.errstate(all="ignore"):
            for step in self.steps:
                inverse = step.inverse()
                if step.operation == "power" and step.constant % 2 == 1:  # An odd power keeps the sign of y.
                    inverse = inverse._replace(least=-math.inf)
                    if step.constant < 0:  # 1/y jumps at zero, so an interval that reaches zero has no end.
                        ends = np.where(ends * value < 0, np.copysign(0.0, value), ends)
                value = np.where((value < inverse.least) | (value > inverse.greatest), np.nan, value)
                error = error * np.abs(inverse.slope(value))
                value = inverse.value(value)
                ends = inverse.value(np.clip(ends, inverse.least, inverse.greatest))
        if lost := int(np.sum(np.isnan(value) & ~np.isnan(means))):
            warn(
                f"No response gives the value of {count(lost, 'mean')} on the {self.name} scale, so the result is "
                "NaN. Leave out type='response' to see them."
            )
        lower, upper = np.where(np.isnan(value), np.nan, np.sort(ends, axis=0))
        return value, error, (lower, upper)

    @property
    def for_ratios(self) -> "Scale | None":
        """For a·log(y) + b, the scale a·log that turns a difference of means into the ratio of their responses.

        There is none for log(y + 1), where a difference gives a ratio of y + 1 and not of y.
        """
        operations = [step.operation for step in self.steps]
        if "log" not in operations:
            return None
        log = operations.index("log")
        if set(operations[:log]) - {"times", "plus"} or set(operations[log + 1 :]) - {"times", "power"}:
            return None
        multipliers = [step for step in self.steps[:log] if step.operation == "times"]
        multipliers += [step for step in self.steps[log:] if step.operation == "power"]
        return Scale(self.name, (Step("times", math.prod(step.constant for step in multipliers)), Step("log")))


def scale_name(response: Node) -> str:
    """Return what a print-out calls the scale: "log" for log(y), and otherwise the whole expression."""
    plain = isinstance(response, Call) and [type(child) for child in response.children] == [Name]
    function = response.text.partition("(")[0]
    return function if plain and function not in ("", "scale") else response.text


def _varying_columns(node: Node, design: Design) -> list[str]:
    """Return the columns in an expression, apart from those in a constant such as mean(x)."""
    if (node.text, "constant") in design.learned.statistics:
        return []
    if isinstance(node, Name):
        return [node.name] if node.name in design.templates else []
    return [name for child in node.children for name in _varying_columns(child, design)]


def _evaluate(node: Node, design: Design, **columns: float) -> float:
    """Return the one number that an expression gives at these values of its columns, or else NaN."""
    values = {name: number(value) for name, value in columns.items()}
    value = Scope(values, 1, design.specification.env, design.learned, Stage.NEW).evaluate(node).value
    return float(as_vector(value)[0]) if value is not None and len(value) == 1 else math.nan


def _outermost(node: Node, design: Design) -> tuple[list[Step], Node]:
    """Return the steps of the last operation in `node`, and the expression that it is applied to."""
    varying = [i for i, child in enumerate(node.children) if _varying_columns(child, design)]
    if len(varying) != 1:
        raise _refusal(node, "it does not use one column once")
    place = varying[0]
    steps = None
    if isinstance(node, Chain):
        steps = _chain_steps(node, place, design)
    elif isinstance(node, Call) and node.function not in design.specification.env:
        steps = _call_steps(node, place, design)
    if steps is None:
        raise _refusal(node, "it has no known inverse")
    for operation, constant in steps:
        if not math.isfinite(constant) or (constant == 0 and operation != "plus"):
            raise _refusal(node, "it has no inverse")
        if operation == "power" and constant % 2 == 0:
            raise _refusal(node, "an even power loses the sign")
    return steps, node.children[place]


def _refusal(node: Node, reason: str) -> LmpyError:
    return LmpyError(
        f"type='response' cannot undo {node.text}, because {reason}. Leave out type= for means on the fitted "
        "scale, or write the response with log(), sqrt(), powers and arithmetic on one column."
    )


def _call_steps(node: Call, place: int, design: Design) -> list[Step] | None:
    """Return the steps of a function whose argument at `place` has the response, or None if it has no known inverse."""
    name = node.function.rpartition("::")[2].removeprefix("np.").removeprefix("math.").replace("arc", "a")
    if len(node.children) == 1 and name in STEPS:
        return STEPS[name]
    if place != 0 or node.keywords[0] not in (None, "x"):
        return None
    applied = replace(node, children=(name_node(".y"), *node.children[1:]))
    if name == "log":  # To any base, it is a multiple of the natural log.
        return [Step("times", _evaluate(applied, design, **{".y": math.e})), Step("log")]
    if name == "scale":  # A straight line, whose slope keeps its digits if it is measured over a long way.
        intercept, far = (_evaluate(applied, design, **{".y": y}) for y in (0.0, 2.0**300))
        return [Step("plus", intercept), Step("times", (far - intercept) / 2.0**300)]
    return None


def _chain_steps(node: Chain, place: int, design: Design) -> list[Step] | None:
    """Return the steps of arithmetic whose operand at `place` has the response, or None if it has no known inverse."""
    operators = set(node.operators)

    def at(y: float) -> float:
        children = (*node.children[:place], name_node(".y"), *node.children[place + 1 :])
        return _evaluate(replace(node, children=children), design, **{".y": y})

    before = node.operators[place - 1] if place else ""
    if operators <= {"+", "-"}:
        return [Step("plus", at(0)), *([Step("times", -1)] if before == "-" else [])]
    if operators <= {"*", "/"}:
        return [Step("times", at(1)), *([Step("power", -1)] if before == "/" else [])]
    if node.operators != ("^",):
        return None
    constant = _evaluate(node.children[1 - place], design)
    if place == 0:
        return [Step("power", constant)]
    return [Step("exp"), Step("times", math.log(constant))] if constant > 0 else None
