"""Reading a response as one column that its family allows. A binomial one becomes proportions and their trials."""

import numpy as np

from lmpy.common.blas import Array
from lmpy.data.values import Factor, Numbers, Value
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.generalized.families import Family


def read_response(family: Family, name: str, value: Value, weights: Array | None) -> tuple[Numbers, Array | None]:
    """Return the response as one column, and the prior weights, which for a binomial response include its trials."""
    if isinstance(value, Factor):
        used = value.without_unused()
        return Numbers((used.with_levels(used.sorted_levels).codes == 1).astype(float)), weights
    if value.width == 2:
        trials = value.values.sum(axis=1)
        proportions = value.values[:, 0] / np.where(trials > 0, trials, 1.0)
        return Numbers(proportions), trials if weights is None else trials * weights
    return Numbers(value.matrix[:, 0]), weights


def trials_of(design: Design, frame: ModelFrame) -> Array | None:
    """Return each row's trials if the response is cbind(successes, failures). Otherwise the weights are the trials."""
    node = design.terms.response
    value = frame.variables.get(node.text) if node else None
    return value.values.sum(axis=1) if isinstance(value, Numbers) and value.width == 2 else None


def event_of(family: Family, design: Design, frame: ModelFrame) -> str | None:
    """Return what a binomial model gives the probability of, in words, such as "y = 'yes'"."""
    node = design.terms.response
    if family.support != "proportion" or node is None:
        return None
    value = frame.variables.get(node.text)
    if isinstance(value, Factor):
        return f"{node.text} = {value.without_unused().sorted_levels[-1]!r}"
    return node.text
