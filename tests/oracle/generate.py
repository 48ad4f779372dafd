"""Random tables, formulas and options, with values of many magnitudes."""

import random

import numpy as np
import pandas as pd

from .case import Case

PLAIN = ["x1", "x2", "x3", "k", "a", "b", "c", "d", "l"]
CALLS = [
    *["log(x2)", "sqrt(x2)", "I(x1^2)", "I(1/x2)", "abs(x3)", "log(k, 2)", "exp(-k)", "I(k %% 2)", "pmax(k, 2)"],
    *["scale(x1)", "scale(x3, center = FALSE)", "I(x1 - mean(x1))", "I(x3/sd(x3, na.rm = TRUE))"],
    *["poly(x1, 2)", "poly(k, 2, raw = TRUE)", "poly(x1, x2, degree = 2)", "cbind(x1, x2)"],
    *["bs(x1, df = 4)", "bs(x2, degree = 2)", "ns(x1, 3)", "splines::ns(x3, df = 2)"],
    *["factor(k)", "ordered(k)", "factor(k, levels = 4:1)", "as.factor(l)", "relevel(a, ref = 2)", "as.numeric(b)"],
    *["cut(x1, 3)", "cut(x2, quantile(x2, 0:2/2), include.lowest = TRUE)", "cut(k, c(0, 2, Inf), right = FALSE)"],
    *["C(a, sum)", "C(b, helmert)", "C(a, treatment, base = 2)", "interaction(a, c)", "is.na(x3)"],
    *["I(x3 > 0)", "I(x3 > 0 | l)", "I(!l & x3 < 0)", '(b >= "mid")', 'I(d %in% c("Fig", "pear"))'],
    *['ifelse(x3 > 0, "up", "Down")', "ifelse(l, x1, 0)"],
]
SEASONS = [
    *["year(t)", "quarter(t)", "month(t)", "weekday(t)", "factor(year(t))", "quarter(t):x2"],
    'I(weekday(t) %in% c("Sat", "Sun"))',
]
SUBSETS = ["k != 2", "x3 > 0", 'a != "u"', "l | k > 1", "-(1:3)", 'c == "p" & !is.na(x3)']
CONTRASTS = ["sum", "helmert", "SAS", "poly", ("treatment", "treatment"), ("helmert", "sum")]
WORDS = ["apple", "Fig", "fig", "pear", "éclair", "a b", "B-2", "b_1", "Zoo", "中文", "a rather long level name"]


def table(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.choice([6, 9, 14, 25, 40, 70], p=[0.05, 0.1, 0.15, 0.25, 0.25, 0.2]))

    def measured(values):
        unit = 10.0 ** (rng.integers(-2, 4) if rng.random() < 0.6 else rng.integers(-14, 15))
        return [float(f"{value * unit:.5g}") for value in values]

    def gaps(values, chance):
        values = pd.Series(values)
        return values.mask(rng.random(size) < 0.1) if rng.random() < chance else values

    def factor(levels, ordered=False):
        return pd.Categorical(rng.choice(levels, size), levels, ordered)

    x1, x2, x3, k = (rng.normal(size=size), rng.lognormal(size=size), rng.normal(size=size), rng.integers(1, 5, size))
    a = factor(["u", "s", "v"])
    signal = 10 ** rng.uniform(-1.5, 2.5) * (x1 * rng.normal() + a.codes * rng.normal() + k * rng.normal())
    return pd.DataFrame(
        {
            "y": gaps(measured(signal + rng.normal(size=size) + rng.choice([0, 3, 100])), 0.15),
            "y2": measured(x2 + rng.normal(size=size)),
            "x1": measured(x1),
            "x2": measured(x2),
            "x3": gaps(measured(x3), 0.5),
            "k": k,
            "w": gaps(rng.uniform(0.2, 3, size).round(2) * (rng.random(size) > rng.choice([0, 0, 0.15])), 0.15),
            "a": gaps(a, 0.1),
            "b": factor(["lo", "mid", "hi"], ordered=True),
            "c": factor(["p", "q"]),
            "d": gaps(rng.choice(rng.choice(WORDS, 3, replace=False), size).astype(object), 0.1),
            "l": rng.random(size) < 0.5,
        }
    )


def with_dates(seed):
    """Seasons of dates, or of times near midnight in some zone, over a span that may begin before 1970."""
    rng = random.Random(seed)
    data, start = table(seed), pd.Timestamp(rng.choice([1899, 1968, 1999, 2023]), 12, 25, tz="UTC")
    days = rng.choice([20, 200, 1200])
    hours = [24 * rng.randrange(days) + rng.randint(-6, 6) if rng.random() < 0.95 else None for _ in data.index]
    times = pd.Series(start + pd.to_timedelta(hours, unit="h"))
    zone = rng.choice([None, "UTC", "America/New_York", "Asia/Kolkata"])
    data["t"] = times.dt.tz_convert(zone) if zone else times.dt.date
    terms = rng.sample(SEASONS, rng.choice([1, 2])) + rng.sample(["t", "x1", "c"], rng.choice([0, 1]))
    options = rng.choice([{}, {"weights": "w"}, {"contrasts": "sum"}, {"subset": "k != 2", "na_action": "exclude"}])
    return Case(f"y ~ {' + '.join(terms)}", data, options)


def right_side(rng, variables, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(variables)
    left, right = right_side(rng, variables, depth - 1), right_side(rng, variables, depth - 1)
    operator = rng.choice(["+", "+", "+", "+", "*", "*", ":", "/", "%in%", "-", "^"])
    if operator == "^":
        return f"({' + '.join(rng.sample(variables, 3))})^2"
    return f"({left} {operator} {right})" if rng.random() < 0.5 else f"{left} {operator} {right}"


def case(seed):
    rng = random.Random(seed)
    variables = rng.sample(PLAIN, 3) + rng.sample(CALLS, rng.choice([0, 1, 3]))
    response = rng.choices(["y", "I(y/3)", "log(abs(y))", "cbind(y, y2)"], [14, 1, 1, 1])[0]
    ending = rng.choices(["", " - 1", " + 0", " + offset(y/5)"], [14, 2, 1, 1])[0]
    if "cbind" in response and "offset" in ending:
        ending = ""
    options = {
        name: rng.choice(choices)
        for name, choices, chance in [
            ("subset", SUBSETS, 0.15),
            ("weights", ["w", "1/k"], 0.25),
            ("contrasts", CONTRASTS, 0.3),
            ("na_action", ["exclude"], 0.1),
        ]
        if rng.random() < chance
    }
    return Case(f"{response} ~ {right_side(rng, variables, rng.choice([1, 2, 2, 3]))}{ending}", table(seed), options)
