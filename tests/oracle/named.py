"""The cases whose answers are recorded: real data, each function of the language, edges, and past disagreements."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import lmpy
from lmpy import datasets

from . import experiments, generate, help_pages, questions, scales
from .case import Case, Question
from .internals import lowess
from .questions import printed

load = datasets.load


def mixed():
    data = pd.read_csv(Path(__file__).parents[1] / "data/mixed.csv").iloc[:60]
    levels = {"a": ["u", "s", "v"], "b": ["lo", "mid", "hi"], "c": ["p", "q"], "d": ["e", "f", "g"]}
    return data.assign(**{name: pd.Categorical(data[name], each, name == "b") for name, each in levels.items()})


def whole_analyses():
    whiteside, mtcars, air, fake = load("whiteside"), load("mtcars"), load("airquality"), load("fake_data")
    tiny = pd.DataFrame({"y": [1.5, 2.25, 4, 3.1], "x": [1.0, 2, 3, 5], "z": [2.0, 7, 1, 8], "k": 3.0, "zero": 0.0})
    return [
        Case("Gas ~ Insul * Temp", whiteside),
        Case("Gas ~ Insul/Temp - 1", whiteside),
        Case("Gas ~ 1", whiteside),
        Case("Gas ~ 0", whiteside),
        Case("Employed ~ .", load("longley")),
        Case("y ~ a * b * c", fake),
        Case("y ~ x1 + b/x2", fake, {"contrasts": ("treatment", "treatment")}),
        Case("y ~ a * c", fake, {"contrasts": {"a": "helmert", "c": "SAS"}}),
        Case("y ~ a + x1", fake, {"contrasts": {"a": [[1, 1], [-1, 1], [0, -2]]}}),
        Case("y ~ a + x1", fake, {"contrasts": {"a": [[1], [-1], [0]]}}),
        Case("mpg ~ wt + hp", mtcars, {"weights": "carb - 1", "offset": "qsec/2"}),
        Case("mpg ~ wt + I(2 * wt) + hp", mtcars),
        Case("mpg ~ factor(cyl) * factor(gear)", mtcars),
        Case("mpg ~ wt", mtcars, {"subset": "1:6"}),
        Case("Ozone ~ Solar.R + Wind * Temp", air, {"na_action": "exclude"}),
        Case("Temp ~ Wind", air, {"subset": "Ozone > 20", "weights": "Solar.R"}),
        Case("Temp ~ scale(Ozone) + I(Solar.R > 100)", air),
        Case("Temp ~ . - Ozone", air),
        Case("conformity ~ fcategory * partner.status", load("moore")),
        Case("cbind(Sepal.Length, Sepal.Width, Petal.Length) ~ Species + Petal.Width", load("iris")),
        Case("y ~ x + k", tiny),
        Case("y ~ zero - 1", tiny),
        Case("y ~ x * z", tiny),
        Case("y ~ x * z + I(x^2) + I(z^2)", tiny),
    ]


TERMS = [
    *["log(x2, base = 3) + log1p(x2) + expm1(x1) + sign(x1)", "floor(x2) + ceiling(x1) + trunc(x1) + round(x2, 1)"],
    *["signif(x2, 2) + atan2(x1, x2) + tanh(x1) + lgamma(x2)", "I(k %/% 2) + I(-x1^2) + I(2^-x1) + I(x2 %% 1.5)"],
    *["pnorm(x1) + plogis(x1) + qlogis(w/5) + factorial(k)", "pmin(x1, 0, w - 2) + I(xor(l, x1 > 0))"],
    *["I(x1 - median(x1)) + I(x2/IQR(x2)) + I(w/mad(w))", "I(x1 > mean(x1, trim = 0.1)) + I(x2/max(x2))"],
    *["I(x2 > quantile(x2, 0.3, type = 6)) + I(w/sum(w) * length(w))", "I(x1 - x1[1]) + I(x2 - mean(x2[l]))"],
    *["I(c(10, 30, 20, 5)[k]) + I(x2/diff(range(x2)))", "cbind(x1, sq = x1^2, log(x2))", "poly(x2, 3)[, 2:3]"],
    *["rowSums(cbind(x1, x2)) + I(cbind(x1, w) %*% c(1, 2))", "as.integer(x2) + as.numeric(a) + as.logical(k - 1)"],
    *["as.character(k * 50000)", "factor(k * 50000)", "factor(round(x1)/3)", "I(s < 'fig') + I(a == 'u')"],
    *["factor(k, labels = 'L')", "factor(s, exclude = 'apple')", "factor(k, c(3, 1), c('three', 'one'))"],
    *["factor(a, levels = rev(levels(a)), ordered = TRUE)", "factor(b, ordered = FALSE)", "droplevels(a)"],
    *[
        "addNA(factor(k, levels = 1:2))",
        "relevel(factor(k), ref = '2')",
        "interaction(a, l, sep = '_', lex.order = TRUE)",
    ],
    *["cut(x2, 4, dig.lab = 2)", "cut(x1, c(-Inf, 0, 1, Inf))", "cut(x2, seq(0, 12, by = 3), labels = FALSE)"],
    *["cut(k, 0:4, c('a', 'a', 'b', 'c'), ordered_result = TRUE)", "cut(k, 1:4, include.lowest = TRUE, right = FALSE)"],
    *["C(a, contr.sum, 1)", "C(a, contr.treatment(3, base = 2))", "C(a, c(1, 0, -1))", "C(a, SAS):c", "C(b, poly, 1)"],
    *["C(a, matrix(c(1, -1, 0, 1, 1, -2), ncol = 2))", "C(a, cbind(first = c(2, -1, -1), last = c(0, 1, -1)))"],
    *[
        "scale(cbind(x1, x2), scale = FALSE)",
        "scale(x2, 5, 2)",
        "poly(x2, deg = 6)",
        "poly(x1, w, degree = 2, raw = TRUE)",
    ],
    *[
        "bs(x2, knots = c(5, 3), degree = 1)",
        "bs(x2, df = 5, intercept = TRUE) - 1",
        "bs(x2, 5, Boundary.knots = c(2, 8))",
    ],
    *["ns(x2, knots = c(3, 5), Boundary.knots = c(2, 8))", "ns(x2, 4, intercept = TRUE) - 1", "ns(pmax(x1, 0), 4)"],
    *["rank(k) + cumsum(x1) + seq_along(x2)", "paste(a, k > 2) + as.vector(scale(x1))", "paste0(c, l)"],
    *["I(seq_along(k) %in% which(x1 > 0)) + complete.cases(x1, factor(k, 1:3))"],
    *[
        "relevel(factor(k), ref = 3)",
        "C(factor(k), treatment, base = 2)",
        "I(l | x1 > 0)",
        "x1 + C(a, helmert) - C(a, helmert)",
    ],
    *["ordered(cut(x2, 12))", "a:c + x1:a - 1", "x1:a + a:c", "(a + c + x1)^2 - a:c", "a * x1 - (a - 1)", "y:x1 + x2"],
]


def columns_of_each_function():
    ask = Question(
        "model.matrix(fit)[1:12, , drop = FALSE]",
        lambda fit, _: fit.model_matrix().iloc[:12],
        scale=scales.rounding_in_column,
    )
    return [Case(f"y ~ {terms}", mixed(), questions=[*questions.basic()[:2], ask]) for terms in TERMS]


def _table(code, ask):
    return Question(code, ask, printed=True)


def _errors(code, **options):
    return Question(f"sqrt(diag({code}))", lambda fit, _: np.sqrt(np.diag(fit.vcov(**options))))


def robust_covariances():
    """Clustered tests have G − 1 df, as in fixest, and clustered HC2 is estimatr's CR2, with its own df."""
    air = load("airquality")

    def cr2(model, tested=None):
        """With the clusters' own dummies, only the `tested` coefficients have errors in lmpy."""
        robust = f"estimatr::lm_robust({model}, clusters = data[names(resid(fit)), 'Month'], se_type = 'CR2')"
        if tested:
            parts = "c('std.error', 'statistic', 'p.value', 'conf.low', 'conf.high')"
            robust = f"local({{r <- {robust}; for (part in {parts}) r[[part]][-({tested})] <- NA; r}})"
        return [
            Question(
                f"unname(with({robust}, cbind(coefficients, std.error, statistic, p.value)))",
                lambda fit, _: fit.tidy(vcov="HC2", cluster="Month")[
                    ["estimate", "std.error", "statistic", "p.value"]
                ].to_numpy(),
            ),
            Question(f"unname(confint({robust}))", lambda fit, _: fit.confint(vcov="HC2", cluster="Month").to_numpy()),
        ]

    any_weights = [
        *(_errors(f"vcovCL(fit, ~Month, type = '{kind}')", vcov=kind, cluster="Month") for kind in ("HC0", "HC1")),
        _errors("vcovCL(fit, ~Month + Day)", cluster=["Month", "Day"]),
        Question(
            "unclass(lmtest::coeftest(fit, vcovCL(fit, ~Month), df = 4))[, ]",
            lambda fit, _: fit.summary(cluster="Month").coefficients,
        ),
        Question(
            "lmtest::coefci(fit, vcov. = vcovCL(fit, ~Month + Day), df = 4)",
            lambda fit, _: fit.confint(cluster=["Month", "Day"]),
        ),
        Question(
            "unlist(linearHypothesis(fit, c('Wind', 'Temp'), vcov. = vcovCL(fit, ~Month), error.df = 4)[2, 3:4])",
            lambda fit, _: fit.linear_hypothesis(["Wind", "Temp"], cluster="Month").table[["F", "Pr(>F)"]].iloc[-1],
        ),
        Question("lmtest::coefci(fit, vcov. = vcovHC(fit))", lambda fit, _: fit.confint(vcov="HC3")),
        Question(
            "linearHypothesis(fit, c('Wind', 'Temp'), vcov. = vcovHC(fit, 'HC1'))$F[2]",
            lambda fit, _: [fit.summary("HC1").fstatistic.value],
        ),
    ]
    jackknife = _errors("vcovCL(fit, ~Month, type = 'HC3')", vcov="HC3", cluster="Month")
    rows = "model.response(fit$model) ~ 0 + model.matrix(fit)"
    scaled_rows = "I(sqrt(fit$weights) * model.response(fit$model)) ~ 0 + I(sqrt(fit$weights) * model.matrix(fit))"
    return [
        Case("Ozone ~ Wind + Temp", air, {}, [*any_weights, jackknife, *cr2(rows)]),
        Case("Ozone ~ Wind + Temp", air, {"weights": "Day"}, [*any_weights, *cr2(scaled_rows)]),
        Case("Ozone ~ Wind + Temp + factor(Month)", air, {}, cr2(rows, tested="2:3")),
    ]


def tests_of_assumptions():
    """R's own calls and print-outs, on fits that need none of the helpers in answer.R."""

    def whole(code, ask, digits=None):
        """Without the line that names the data."""

        def lines(fit, _):
            text = ask(fit).to_text(digits).expandtabs().splitlines()
            return [line.strip() for line in text if line.strip() and not line.startswith("data:")]

        arguments = f"{code}, digits = {digits}" if digits else code
        shown = f"trimws(capture.output(print({arguments})))"
        return Question(f"grep('^(data:|$)', {shown}, value = TRUE, invert = TRUE)", lines)

    def powers(fit, _):
        power = lmpy.boxcox(fit)
        return (power.profile[[-2.0, -0.5, 0.0, 2.0]] - power.profile[1.0]).to_numpy()

    usual = [
        whole("bptest(fit)", lmpy.bptest),
        whole("bptest(fit, studentize = FALSE)", lambda fit: lmpy.bptest(fit, studentize=False), 5),
        whole("dwtest(fit)", lmpy.dwtest),
        whole("bgtest(fit, 3, type = 'F')", lambda fit: lmpy.bgtest(fit, 3, type="F"), 6),
        whole("resettest(fit)", lmpy.resettest),
        whole("shapiro.test(resid(fit))", lmpy.shapiro_test),
        Question(
            "with(MASS::boxcox(fit, c(-2, -0.5, 0, 2, 1), plotit = FALSE), y[1:4] - y[5])", powers, scale=scales.one
        ),
    ]
    in_order = [
        whole("dwtest(fit, order.by = data$Sepal.Width + (1:150)/1e4)", lambda fit: lmpy.dwtest(fit, order_by=times)),
        whole("bgtest(fit, 2, data$Sepal.Width + (1:150)/1e4)", lambda fit: lmpy.bgtest(fit, 2, order_by=times)),
        whole("outlierTest(fit, 0.9)", lambda fit: lmpy.outlier_test(fit, cutoff=0.9)),
    ]
    iris = load("iris")
    times = iris["Sepal.Width"] + np.arange(1, 151) / 1e4
    levene = [whole("leveneTest(fit)", lmpy.levene_test), *usual[:4]]
    return [
        Case("mpg ~ wt + log(hp)", load("mtcars"), {}, usual),
        Case("Sepal.Width ~ Species + Petal.Length", iris, {}, usual + in_order),
        Case("breaks ~ tension * wool", load("warpbreaks"), {}, levene),
    ]


def seasons():
    """Around two new years, as dates and as times whose day differs from that in Greenwich."""
    data = mixed()
    times = pd.Series(pd.Timestamp("1968-12-29", tz="UTC") + pd.to_timedelta(np.arange(60) * 173, unit="h"))
    data = data.assign(day=times.dt.date, t=times.dt.tz_convert("America/New_York").mask(data.index == 4))
    formulas = ["y ~ year(day) + month(day) + weekday(day)", "y ~ t + quarter(t) + weekday(t) + factor(year(t))"]
    return [replace(case, questions=questions.of_dates(case)) for case in (Case(each, data) for each in formulas)]


def departures():
    """R is asked in other words for the answer that lmpy means to give."""
    mtcars = load("mtcars")
    numbers_of_labels = Question(
        "unname(coef(lm(mpg ~ as.numeric(as.character(carb)), data)))", lambda fit, _: fit.coef.to_numpy()
    )
    by_label = Question(
        "unname(coef(lm(mpg ~ relevel(factor(cyl), ref = '6'), data)))",
        lambda _, data: lmpy.lm("mpg ~ relevel(factor(cyl), ref = 6)", data).coef.to_numpy(),
    )
    not_nested = Question(
        "replace(anova(fit, update(fit, . ~ hp + qsec)), c('F', 'Pr(>F)'), NA_real_)",
        lambda fit, _: lmpy.anova(fit, fit.update(". ~ hp + qsec")),
    )
    return [
        Case(
            "mpg ~ as.numeric(carb)", mtcars.astype({"carb": str}).astype({"carb": "category"}), {}, [numbers_of_labels]
        ),
        Case("mpg ~ factor(cyl)", mtcars, {}, [by_label]),
        Case("mpg ~ drat", mtcars, {}, [not_nested]),
    ]


def smoothers():
    """lowess on awkward columns, and the curves that the diagnostic plots draw with it."""

    def of_columns(x, y):
        def ask(_, data):
            return np.interp(np.sort(data[x]), *lowess(data[x].to_numpy(float), data[y].to_numpy(float)))

        return Question(f"lowess(data${x}, data${y})$y", ask)

    def drawn(panel, x, y):
        def ask(fit, _):
            curve = fit.plot(panel).axes[0].lines[0].get_xydata()
            return np.interp(np.linspace(curve[0, 0], curve[-1, 0], 25), *curve.T)

        return Question(f"approx(lowess({x}, {y}), n = 25, ties = mean)$y", ask)

    panels = [
        drawn(1, "fitted(fit)", "resid(fit, 'pearson')"),
        drawn(3, "fitted(fit)", "sqrt(abs(rstandard(fit)))"),
        drawn(5, "hatvalues(fit)", "rstandard(fit)"),
        drawn(6, "hatvalues(fit) / (1 - hatvalues(fit))", "cooks.distance(fit)"),
    ]
    i = np.arange(1, 301)
    awkward = pd.DataFrame(
        {
            "y": (i * 37 % 101) / 10 + i / 50 + 80 * (i % 29 == 0) + 1,
            "dense": i * 113 % 307,
            "skewed": 1 / i**2,
            "tied": i % 3,
            "mostly_tied": i * (i % 5 == 0),
            "far_point": np.where(i == 58, 1e6, i),
            "constant": 1.0,
        }
    )
    return [
        Case("mpg ~ wt + hp", load("mtcars"), {}, panels),
        Case("mpg ~ disp + qsec", load("mtcars"), {"weights": "carb"}, panels),
        Case("y ~ dense", awkward, {}, [of_columns(x, "y") for x in awkward.columns[1:]]),
        *(Case("y ~ dense", awkward.iloc[:n], {}, [of_columns("dense", "y")]) for n in (3, 4, 12)),
    ]


def special_questions():
    mtcars, warp = load("mtcars").reset_index(drop=True), load("warpbreaks").iloc[3:]
    beyond = pd.DataFrame({"hp": [20.0, 120, 400], "wt": [1.0, 3, 7]})
    r_beyond = "data.frame(hp = c(20, 120, 400), wt = c(1, 3, 7))"
    hypotheses = ["wt = 2*factor(am)1 + 1", "wt:factor(am)1"]
    components = [
        Question("c(unclass(effects(fit)))", lambda fit, _: fit.effects, scale=scales.sigma),
        Question("unname(qr.R(fit$qr)[1:fit$rank, ])", lambda fit, _: fit.qr.r, scale=scales.rounding_in_column),
        Question("c(fit$qr$pivot - 1, fit$assign)", lambda fit, _: [*fit.qr.pivot, *fit.assign]),
        Question("vcov(fit)", lambda fit, _: fit.vcov(), scale=scales.covariances),
        Question("confint(fit, level = 0.999)", lambda fit, _: fit.confint(0.999)),
        Question("confint(fit, level = 2/3)", lambda fit, _: fit.confint(2 / 3)),
    ]
    return [
        Case("mpg ~ wt + I(2 * wt) + hp", mtcars, {"weights": "carb - 1"}, components),
        Case("Gas ~ Insul * Temp", load("whiteside"), {}, components),
        Case(
            "mpg ~ bs(hp, 4) + ns(wt, 2) + poly(I(hp * wt), 2)",
            mtcars,
            {},
            [
                Question(
                    f"unname(predict(fit, {r_beyond}, interval = 'conf', level = 0.8))",
                    lambda fit, _: fit.predict(beyond, "confidence", 0.8).to_numpy(),
                )
            ],
        ),
        Case(
            "mpg ~ wt * factor(am)",
            mtcars,
            {"weights": "gear"},
            [
                _table(
                    f"linearHypothesis(fit, c{tuple(hypotheses)})", lambda fit, _: fit.linear_hypothesis(hypotheses)
                ),
                _table(
                    "linearHypothesis(fit, 'wt - .5 * factor(am)1 = 3')",
                    lambda fit, _: fit.linear_hypothesis("wt - .5 * factor(am)1 = 3"),
                ),
                _table(
                    "anova(update(fit, . ~ wt), fit, update(fit, . ~ 1))",
                    lambda fit, _: lmpy.anova(fit.update(". ~ wt"), fit, fit.update(". ~ 1")),
                ),
                _table("add1(fit, ~ . + hp * qsec, test = 'F')", lambda fit, _: fit.add1("~ . + hp * qsec")),
                _table("drop1(fit, ~., test = 'F', k = 3)", lambda fit, _: fit.drop1("~ .", k=3)),
                Question("predict(fit, interval = 'prediction')", lambda fit, _: fit.predict(interval="prediction")),
                Question("broom::tidy(fit, conf.int = TRUE)", lambda fit, _: fit.tidy(conf_int=True), labelled=False),
                Question("broom::glance(fit)", lambda fit, _: fit.glance(), labelled=False),
                Question("broom::augment(fit)[, -(1:5)]", lambda fit, _: fit.augment().iloc[:, 4:], labelled=False),
                printed(
                    "emmeans(fit, 'wt', by = 'am', at = list(wt = 2:3))",
                    lambda fit, _: fit.emmeans("wt", "am", {"wt": [2, 3]}),
                ),
                printed(
                    "noted(summary(pairs(emmeans(fit, 'am')), infer = TRUE))", lambda fit, _: fit.emmeans("am").pairs()
                ),
            ],
        ),
        Case(
            "mpg ~ 1",
            mtcars,
            {},
            [
                Question(
                    "step(fit, ~ (wt + hp + qsec + factor(cyl))^2, trace = 0)$anova",
                    lambda fit, _: fit.step("~ (wt + hp + qsec + factor(cyl))^2").path,
                    labelled=False,
                ),
                Question(
                    "as.character(step(update(fit, ~ drat + disp + vs), list(lower = ~drat, upper = ~ . + wt + hp), "
                    "trace = 0, k = log(32))$anova$Step)",
                    lambda fit, _: (
                        fit.update("~ drat + disp + vs").step("~ . + wt + hp", lower="drat", k=np.log(32)).path["Step"]
                    ),
                ),
            ],
        ),
        Case(
            "log(mpg) ~ factor(cyl) + log(hp) + vs + offset(log(wt))",
            mtcars,
            {"offset": "qsec/10"},
            [
                Question(
                    # emmeans cannot find the variables of an offset given as an argument.
                    "as.data.frame(emmeans(lm(log(mpg) ~ factor(cyl) + log(hp) + vs + offset(log(wt) + qsec/10), data),"
                    " 'cyl'))[, -1]",
                    lambda fit, _: fit.emmeans("factor(cyl)").table.iloc[:, 1:],
                    labelled=False,
                )
            ],
        ),
        Case(
            "mpg ~ interaction(cyl, am)",
            mtcars,
            {},
            [
                printed(
                    "noted(summary(pairs(emmeans(fit, 'cyl')), infer = TRUE))",
                    lambda fit, _: fit.emmeans("cyl").pairs(),
                )
            ],
        ),
        Case(
            "mpg ~ factor(cyl) * factor(gear)",
            mtcars,
            {},
            [
                printed(
                    f"noted(summary(pairs(emmeans(fit, ~ gear | cyl), adjust = '{adjust}'), infer = TRUE))",
                    lambda fit, _, adjust=adjust: fit.emmeans("~ gear | cyl").pairs(adjust),
                )
                for adjust in ("tukey", "holm")
            ],
        ),
        Case(
            "breaks ~ wool * tension",
            warp,
            {},
            [
                printed(
                    "emmeans(fit, 'tension', by = 'wool', level = 0.9)",
                    lambda fit, _: fit.emmeans("tension", "wool", level=0.9),
                ),
                printed(
                    "noted(summary(pairs(emmeans(fit, c('tension', 'wool'))), infer = TRUE))",
                    lambda fit, _: fit.emmeans(["tension", "wool"]).pairs(),
                ),
                *(
                    printed(
                        f"summary(pairs(emmeans(fit, 'tension', by = 'wool'), adjust = '{adjust}'), infer = TRUE)",
                        lambda fit, _, adjust=adjust: fit.emmeans("tension", "wool").pairs(adjust),
                    )
                    for adjust in ("tukey", "holm", "bonferroni", "none")
                ),
            ],
        ),
        Case(
            "cbind(mpg, log(qsec)) ~ wt + factor(cyl)",
            mtcars,
            {},
            [
                questions.basic()[0],
                _table("fit", lambda fit, _: fit),
                _table("summary(fit)", lambda fit, _: fit.summary()),
                _table(
                    "anova(fit, update(fit, . ~ wt), test = 'Wilks')",
                    lambda fit, _: lmpy.anova(fit, fit.update(". ~ wt"), test="Wilks"),
                ),
                Question("vcov(fit)", lambda fit, _: fit.vcov(), scale=scales.covariances),
                Question("confint(fit)", lambda fit, _: fit.confint()),
                Question(
                    "sapply(Anova(fit)$SSP, function(H) sum(diag(H %*% solve(H + crossprod(resid(fit))))))",
                    lambda fit, _: fit.anova(type=2).table["Pillai"].iloc[:-1],
                ),
            ],
        ),
    ]


# Generated cases on which lmpy once disagreed with R.
FOUND = (
    100,
    110,
    192,
    226,
    240,
    244,
    308,
    371,
    456,
    457,
    1278,
    1571,
    1574,
    100004,
    100600,
    101824,
    103041,
    200174,
    200731,
    204539,
    403458,
    403966,
    700534,
)


# Generated experiments, for sphericity, means across strata, crossed errors, weights and incomplete subjects.
EXPERIMENTS = (3, 13, 58, 69, 223)


def generated():
    return [*map(generate.case, FOUND), *map(experiments.case, EXPERIMENTS)]


def cases(tables):
    """The tables of the generated cases are stored, since numpy does not promise the same draws for ever."""
    stored = [replace(case, data=table) for case, table in zip(generated(), tables, strict=True)]
    general, with_strata = whole_analyses() + stored[: len(FOUND)], stored[len(FOUND) :]
    for case in general:
        case.questions = questions.standard(case)
    return (
        general
        + columns_of_each_function()
        + special_questions()
        + robust_covariances()
        + tests_of_assumptions()
        + seasons()
        + departures()
        + smoothers()
        + help_pages.cases()
        + with_strata
    )
