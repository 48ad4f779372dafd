"""Random designed experiments with error strata, and what to ask of an `aov` fit."""

import itertools
import random
from dataclasses import dataclass

import numpy as np
import pandas as pd

from . import scales
from .case import Case, Question, unless
from .generate import CONTRASTS
from .questions import PRINT_OUT


@dataclass
class Design:
    """Each `unit` is a block or a subject. It has one level of each `between` factor and every cell of the `within`.

    The treatments are a complete factorial or a part of one, and any of the `errors` is the Error() term.
    """

    between: str
    within: str
    treatments: list[str]
    errors: list[str]


SUBJECTS = {
    "repeated measures": Design("", "a", ["a"], ["unit/a", "unit"]),
    "two repeated factors": Design("", "ab", ["a * b", "a + b"], ["unit/(a * b)", "unit/(a + b)", "unit"]),
    "three repeated factors": Design("", "abc", ["a * b * c"], ["unit/(a * b * c)"]),
    "mixed": Design("g", "a", ["g * a", "a * g", "g + a", "g/a"], ["unit/a", "unit", "g:unit", "unit/(g * a)"]),
    "mixed, two between": Design("gh", "a", ["g * h * a", "(g + h) * a"], ["unit/a", "unit"]),
    "mixed, two within": Design("g", "ab", ["g * a * b", "(g + a + b)^2"], ["unit/(a * b)", "unit/a"]),
}
BLOCKS = {
    "split plot": Design("", "ab", ["a * b", "b * a", "a + b"], ["unit/a", "unit/a/b", "unit + unit:a"]),
    "split plot, fixed blocks": Design("", "ab", ["unit + a * b"], ["unit:a", "unit/a"]),
    "split-split plot": Design("", "abc", ["a * b * c", "a * b + c"], ["unit/a/b"]),
    "strip plot": Design("", "ab", ["a * b"], ["unit/(a + b)", "unit + unit:a + unit:b"]),
    "crossed errors": Design("", "ab", ["b"], ["unit + a", "unit * a"]),
    "confounding": Design("", "abc", ["a * b * c", "a + b * c"], ["unit/half", "unit:half"]),
    "partial confounding": Design("", "abc", ["a * b * c"], ["unit/half", "unit:half"]),
}
DESIGNS = SUBJECTS | BLOCKS
# The designs that are compared with lmerTest when they lose rows.
MIXED = ("repeated measures", "mixed, two between", "split plot", "split-split plot", "strip plot")
GROUPINGS = {
    "unit/a": "unit + unit:a",
    "unit/half": "unit + unit:half",
    "unit/a/b": "unit + unit:a + unit:a:b",
    "unit/(a + b)": "unit + unit:a + unit:b",
}


def _layout(rng, kind, unequal):
    design = DESIGNS[kind]
    most = 2 if "confounding" in kind else 3 if len(design.between + design.within) > 2 else 5

    def cells(factors):
        return list(itertools.product(*(range(rng.randint(2, most)) for _ in factors)))

    groups, size = cells(design.between), rng.randint(2, 4) if design.between else rng.randint(3, 8)
    units = [group for group in groups for _ in range(size + unequal * rng.randint(0, 3))]
    within = cells(design.within)
    rows = [(unit, *group, *cell) for unit, group in enumerate(units) for cell in within]
    data = pd.DataFrame(rows, columns=["unit", *design.between, *design.within])
    if "confounding" in kind:  # A block holds half of the cells, chosen by the sign of an interaction.
        lost = [rng.choice(["abc", "ab", "ac", "bc"]) if "partial" in kind else "abc" for _ in units]
        data["half"] = [sum(row[name] for name in lost[row["unit"]]) % 2 for _, row in data.iterrows()]
    return data


def case(seed):
    rng, draw = random.Random(seed), np.random.default_rng(seed)
    kind = rng.choice(list(DESIGNS))
    design = DESIGNS[kind]
    unequal = bool(design.between) and rng.random() < 0.35
    data = _layout(rng, kind, unequal)
    factors = list(data)

    def effect(*names):
        codes = data.groupby(list(names)).ngroup().to_numpy()
        return draw.normal(size=codes.max() + 1)[codes]

    noise = draw.normal(size=len(data)) * (1 + data["a"] * rng.random())
    y = noise + effect("unit", "a") + sum(effect(name) * 10 ** rng.uniform(-1, 1) for name in factors)
    data["y"] = (y + rng.choice([0, 3, 100])) * 10.0 ** rng.choice([0, 0, 0, 1, 2, -1, -3, -8, 5, 9])
    data["x"], data["z"] = draw.normal(5, 2, len(data)).round(3), (20 + 3 * effect("unit")).round(3)
    data["w"] = draw.uniform(0.2, 3, len(data)).round(2)
    for name in factors:
        labels = [f"{name}{level + 1}" for level in range(data[name].max() + 1)]
        data[name] = pd.Categorical.from_codes(data[name], labels, ordered=name == "b" and rng.random() < 0.3)

    incomplete = rng.choices(["", "absent", "missing"], [7, 2, 1])[0]
    gaps = rng.sample(range(len(data)), rng.randint(1, max(1, len(data) // 10)))
    if incomplete == "absent":
        data = data.drop(index=gaps)
    elif incomplete == "missing":
        data.loc[gaps, "y"] = np.nan
    if rng.random() < 0.5:
        data = data.iloc[draw.permutation(len(data))]

    treatments, error = rng.choice(design.treatments), rng.choice(design.errors)
    covariates = rng.choices(["{}", "x + {}", "{} + x", "z + {}", "z + x + {}", "{} + x * a"], [20, 2, 1, 2, 1, 1])[0]
    ending = rng.choices([f" + Error({error})", f" - 1 + Error({error})", ""], [30, 1, 2])[0]
    options = {"contrasts": rng.choice(CONTRASTS)} if rng.random() < 0.4 else {}
    if rng.random() < (0.1 if ending else 0.6):
        options["weights"] = "w"

    asked = tables(strata=bool(ending))
    if ending and "weights" in options:
        asked[1:] = unless({"R has no print-out for weights with strata": True}, *asked[1:])
    elif not (unequal or incomplete) and covariates == "{}" and ending.startswith(" + Error"):
        is_partial = "half" in data and data.groupby(list("abc"), observed=True)["half"].nunique().max() > 1
        asked += [_mixed_means(data, treatments, error)] if is_partial else _means(rng, kind, treatments, error)
        asked += _sphericity(design, treatments, error)
    elif incomplete and kind in MIXED and ending.startswith(" + Error") and _splits_a(data.dropna()):
        asked.append(_mixed_means(data.dropna(), covariates.format(treatments), error))
    formula = f"y ~ {covariates.format(treatments)}{ending}"
    return Case(formula, data.reset_index(drop=True), options, asked, function="aov")


def tables(strata):
    """The summary's table and text, and the fit's print-out."""
    code = "strata_table(fit)" if strata else "aov_table(summary(fit)[[1]])"
    return [
        Question(code, lambda fit, _: fit.summary().table),
        Question("summary(fit)", lambda fit, _: fit.summary(), printed=True),
        PRINT_OUT,
    ]


def _means(rng, kind, treatments, error):
    factors = [name for name in "abcgh" if name in treatments]
    rng.shuffle(factors)
    factor, by = factors[0], factors[1] if len(factors) > 1 and rng.random() < 0.5 else None
    if treatments == "g/a" and by == "a":  # The levels of a nested factor are not shared between the groups.
        factor, by = by, factor
    if treatments.startswith("unit"):  # emmeans gives NaN for the stratum of fixed blocks, which has no residuals.
        error = "unit:a"
    model = f"with_sum_contrasts(y ~ {treatments} + Error({error}))"
    means = f"emmeans({model}, '{factor}', by = {repr(by) if by else 'NULL'})"
    return [
        Question(
            "crossed_means(fit)" if kind == "crossed errors" else f"as.data.frame({means})",
            lambda fit, _: fit.emmeans(factor, by, vcov="iid").table,
            labelled=False,
        ),
        Question(
            f"as.data.frame(pairs({means}, adjust = 'holm', infer = TRUE))",
            lambda fit, _: fit.emmeans(factor, by, vcov="iid").pairs("holm").table,
            labelled=False,
        ),
    ]


def _splits_a(data):
    """Whether lost rows put `a` in the stratum of the units as well as its own, and leave every cell two rows."""
    cells = data.groupby([name for name in "abcgh" if name in data], observed=False).size()
    return cells.min() > 1 and np.linalg.matrix_rank(pd.crosstab(data["unit"], data["a"])) > 1


def _mixed_means(data, terms, error):
    """The pooled means of `a` and their errors, which are lmer's. R's optimum gives about four digits of an error."""
    groups = GROUPINGS.get(error, error).split(" + ")
    random = " + ".join(f"(1 | {group})" for group in groups if data.duplicated(group.split(":")).any())
    control = "lme4::lmerControl('bobyqa', optCtrl = list(rhoend = 1e-12))"
    model = f"lme4::lmer(I(y / sd(y, TRUE)) ~ {terms} + {random}, data, control = {control})"
    means = f"as.data.frame(emmeans({model}, 'a', lmer.df = 'asymptotic'))"
    return Question(
        f"as.matrix({means}[c('emmean', 'SE')]) * sd(data$y, TRUE)",
        lambda fit, _: fit.emmeans("a", vcov="iid").table[["emmean", "SE"]],
        scale=lambda fit, want: 1e-4 * want[:, 1:] / scales.tolerance(fit),
        labelled=False,
    )


def _sphericity(design, treatments, error):
    """Asked of the full factorial, which is the model that R's multivariate tests fit."""
    within = " * ".join(design.within)
    if treatments != " * ".join(design.between + design.within) or error not in (f"unit/{within}", f"unit/({within})"):
        return []
    code = f"sphericity(data, ~ {' * '.join(design.between) or 1}, ~ {within})"
    return [Question(code, lambda fit, _: fit.sphericity().table)]
