"""The functions and operators that a formula may call.

To add one, write it in the module for its subject and decorate it with `register`. Then list it in
docs/formulas.md. A function takes and returns `Numbers` or a `Factor` (see `data/values.py`):

    @register("logit")
    def logit(x: Value) -> Numbers:
        p = as_vector(x)
        return Numbers(np.log(p / (1 - p)))

If a row's result depends on the other rows, take a `context` and learn the statistic through it. Then `predict`
uses the fitted rows' statistic, and `biglm` merges it over chunks:

    @register("centre")
    def centre(context: Context, x: Value) -> Numbers:
        values = as_vector(x)
        moments = context.learn("moments", lambda: Moments.of(values), "mean", "Subtract a number instead.")
        return Numbers(values - moments.mean)

    maths      log(), ifelse(), as.numeric() and others that work on each row alone
    operators  arithmetic, comparison and logic
    summaries  mean(), quantile() and others that give a constant
    bases      scale(), poly(), bs(), ns()
    factors    factor(), relevel(), interaction(), paste(), cut(), C() and the contr.* matrices
    calendar   year(), quarter(), month(), weekday()
    vectors    seq(), cbind(), x[i]
    registry   `register`, and helpers such as `flag` and `whole` that read options

A new module must be imported below, since importing it is what registers its functions.
"""

from lmpy.formula.functions import bases, calendar, factors, maths, operators, summaries, vectors
from lmpy.formula.functions.registry import FUNCTIONS

__all__ = [
    "FUNCTIONS",
    "bases",
    "calendar",
    "factors",
    "maths",
    "operators",
    "summaries",
    "vectors",
]
