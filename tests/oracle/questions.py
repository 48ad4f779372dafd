"""What to ask of any model. Where R's answer would be rounding noise or a departure, the question says so."""

import random
import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

import lmpy

from . import assumptions, scales
from .case import Question, unless
from .internals import CORRELATION

# R works these out afresh from new rows, and lmpy keeps what it learned.
LEARNED = re.compile(r"\b(mean|sd|median|min|max|quantile|cut|as\.numeric|as\.integer|relevel|C|ordered)\(|labels")

NO_ESTIMATES = "emmeans labels a table with no estimates for z tests"

# R's AIC counts the rows of zero weight in its n.
DROP1_WITHOUT_ZERO_WEIGHTS = (
    "tests <- drop1(fit, test = 'F'); misfit <- function(n) n * log(tests$RSS / n);"
    "tests$AIC <- tests$AIC - misfit(length(fit$residuals)) + misfit(nobs(fit)); tests"
)

TYPE_2_BY_REFITTING = (
    "X <- model.matrix(fit); has <- attr(terms(fit), 'factors') > 0; "
    "w <- sqrt(c(fit$weights, rep(1, nrow(X)))[1:nrow(X)]);"
    "e <- function(terms) qr.resid(qr(w * X[, fit$assign %in% terms]), w * (X %*% coef(fit)));"
    "sapply(1:ncol(has), function(j) { rest <- c(0, which(colSums(has[has[, j], , drop = FALSE]) < sum(has[, j])));"
    "sum((e(rest) - e(c(rest, j)))^2) })"
)


def basic():
    return [
        Question("coef(fit)", lambda fit, _: fit.coef, scale=scales.standard_errors),
        Question("c(fit$rank, df.residual(fit), nobs(fit))", lambda fit, _: [fit.rank, fit.df_residual, fit.nobs]),
        Question("attr(terms(fit), 'term.labels')", lambda fit, _: fit.term_labels),
        Question("fitted(fit)", lambda fit, _: fit.fitted, scale=scales.sigma, labelled=False),
        Question("resid(fit)", lambda fit, _: fit.resid, scale=scales.sigma, labelled=False),
    ]


PRINT_OUT = Question("fit", lambda fit, _: fit, printed=True)


def _column_lengths(fit):
    lengths = np.hypot.reduce(fit.model_matrix().to_numpy(), axis=0, initial=0)
    return np.where(lengths > 0, lengths, 1)


def _is_hierarchical(fit):
    terms = {frozenset(re.split(r":(?![^(]*\))", label)) for label in fit.term_labels}
    return all(len(term) == 1 or all(term - {variable} in terms for variable in term) for term in terms)


def _has_zero_weight(fit):
    return fit.nobs < len(fit.model_frame())


def _is_aliased(fit):
    return fit.rank < len(fit.coef)


def _is_unevenly_scaled(fit):
    """car and emmeans take a value that is small beside another column's for zero."""
    return len(fit.coef) and np.ptp(np.log10(_column_lengths(fit))) >= 2


def _summary_numbers(fit, _):
    summary = fit.summary()
    return [summary.sigma, summary.r_squared, summary.adj_r_squared, *(summary.fstatistic or ())]


def _summaries(fit):
    return [
        *unless(
            {"R counts zero weights in an empty model's df": not len(fit.coef) and _has_zero_weight(fit)},
            Question("summary(fit)", lambda fit, _: fit.summary(), printed=True),
        ),
        Question("coef(summary(fit))", lambda fit, _: fit.summary().coefficients.dropna(subset="Estimate")),
        Question(
            "with(summary(fit), c(sigma, r.squared, adj.r.squared, summary(fit)$fstatistic))",
            _summary_numbers,
            scale=lambda fit, want: np.r_[0, np.ones(len(want) - 1)],
        ),
        Question(
            "unname(summary(fit)$residuals)", lambda fit, _: fit.summary().residuals.to_numpy(), scale=scales.sigma
        ),
        Question("anova(fit)", lambda fit, _: fit.anova(), printed=True),
    ]


def _inference(case, fit):
    return [
        Question("confint(fit, level = 0.9)", lambda fit, _: fit.confint(0.9), scale=scales.interval_width),
        Question("c(logLik(fit), AIC(fit), BIC(fit))", lambda fit, _: [fit.loglik, fit.aic, fit.bic], scale=scales.one),
        Question(
            DROP1_WITHOUT_ZERO_WEIGHTS if _has_zero_weight(fit) else "drop1(fit, test = 'F')",
            lambda fit, _: fit.drop1(),
            printed=True,
        ),
        *unless(
            {
                "R predicts what an aliased fit cannot estimate": _is_aliased(fit),
                "R learns a function of the column again from new rows": LEARNED.search(case.formula),
            },
            _prediction(case, fit),
        ),
    ]


def _dummy_coefficients(case, fit):
    if not fit.xlevels:
        return []
    return unless(
        {
            "dummy.coef mishandles calls and offsets": "offset" in case.name
            or not all(re.fullmatch(r"[\w.:]+", label) for label in fit.term_labels),
            "dummy.coef loses a logical's coefficients": "TRUE" in str(list(fit.model_matrix()))
            or "l" in fit.model_frame(),
        },
        Question("dummy.coef(fit)", lambda fit, _: fit.dummy_coef(), printed=True),
        Question(
            "unname(unlist(dummy.coef(fit)))",
            lambda fit, _: np.concatenate(list(fit.dummy_coef().values())),
            scale=scales.rounding_in_term,
        ),
    )


def _with_digits(case, fit):
    digits = random.Random(case.name).randint(2, 7)

    def printed_to_digits(code, ask):
        return Question(f"{code} # to {digits} digits", ask, printed=True, digits=digits)

    def correlation(fit, _):
        kept = fit.coef.notna().to_numpy()
        return fit.summary(correlation=True).correlation.loc[kept, kept]

    return [
        printed_to_digits("fit", lambda fit, _: fit),
        printed_to_digits("anova(fit)", lambda fit, _: fit.anova()),
        *unless(
            {"the correlations of over 12 coefficients take too much room": fit.rank > 12},
            Question(CORRELATION, correlation, scale=scales.one),
            printed_to_digits("summary(fit, correlation = TRUE)", lambda fit, _: fit.summary(correlation=True)),
        ),
    ]


def _some_rows(code, ask, scale):
    """Every seventh row of a table with one for each of the data's."""
    return Question(f"every_seventh({code})", lambda fit, _: ask(fit).to_numpy()[::7], scale=scale)


def _residuals_and_terms(case, fit):
    pearson = _some_rows("resid(fit, 'pearson')", lambda fit: fit.residuals("pearson"), scales.sigma)
    if not fit.term_labels:
        return [pearson]
    return [
        pearson,
        _some_rows("resid(fit, 'partial')", lambda fit: fit.residuals("partial"), scales.sigma),
        _some_rows("predict(fit, type = 'terms')", lambda fit: fit.predict(type="terms"), scales.sigma),
        Question(
            "attr(predict(as_omitted(fit), type = 'terms'), 'constant')",
            lambda fit, _: [fit.predict(type="terms").attrs["constant"]],
            scale=scales.sigma,
        ),
    ]


def _without_data(case, fit):
    def ask(_, data):
        # The columns are the variables of the code that calls lm.
        return eval("lm(formula, **options)", {"lm": lmpy.lm, **vars(case)}, dict(data.items())).coef

    code = "call <- fit$call; call$data <- NULL; coef(eval(call, data))"
    return unless(
        {"a dot needs a table": re.search(r"~ \.", case.formula)}, Question(code, ask, scale=scales.standard_errors)
    )


def _doubts_of_hc4(fit):
    return {"a leverage over 0.995 swamps the other rows in R's HC4": fit.hatvalues().max() > 0.995}


def _doubts(case, fit):
    """Why R's measures of influence, and its robust covariances, may not be comparable."""
    misplaced = {"R misplaces zero weights among excluded rows": _has_zero_weight(fit) and "na_action" in case.options}
    undefined = {
        "a leverage is 1, so R divides rounding errors": fit.hatvalues().max() >= 1 - 1e-6,
        "deleting a row leaves no residual df": fit.df_residual == 1,
    }
    sandwich = {
        "sandwich counts rows of zero weight": _has_zero_weight(fit),
        "sandwich takes small scores for zero": fit.sigma * min(1, *_column_lengths(fit)) <= 1e-9,
    }
    if not any((undefined | sandwich).values()):
        ratios = (np.diag(fit.vcov("HC0")) / np.diag(fit.vcov()))[fit.coef.notna().to_numpy()]
        sandwich["a robust variance is zero but for rounding"] = not np.all(ratios > 1e-14)
    return misplaced, undefined, sandwich


def _influence(case, fit):
    misplaced, undefined, sandwich = _doubts(case, fit)

    def by_row(name, scale):
        return Question(
            f"{name}(fit)", lambda fit, _: getattr(fit, name.replace(".", "_"))(), scale=scale, labelled=False
        )

    return [
        *unless(misplaced, by_row("hatvalues", scales.share_of_a_row)),
        *unless(
            misplaced | undefined,
            *(by_row(name, scales.one) for name in ("rstandard", "rstudent")),
            *(by_row(name, scales.share_of_a_row) for name in ("cooks.distance", "dffits", "dfbetas")),
            _some_rows("covratio(fit)", lambda fit: fit.covratio(), None),
            _some_rows("dfbeta(fit)", lambda fit: fit.dfbeta(), scales.changes_in_coefficients),
            Question("sum(rstandard(fit, type = 'predictive')^2, na.rm = TRUE)", lambda fit, _: [fit.press]),
        ),
        *unless(undefined | sandwich, *map(_robust, ("HC0", "HC1", "HC2", "HC3"))),
        *unless(undefined | sandwich | _doubts_of_hc4(fit), _robust("HC4")),
        *unless(undefined | sandwich, _newey_west(case, fit)),
        _own_matrix(),
    ]


def _wald_tests(model, type, kind):
    return Question(
        f"Anova(as_omitted({model}), type = {type}, white.adjust = '{kind.lower()}')",
        lambda fit, _: fit.anova(type=type, vcov=kind).table,
    )


def _tests_of_terms(case, fit):
    if not fit.term_labels:
        return []
    small = {"car takes a residual sum of squares under 1.5e-8 for zero": fit.deviance < 1.5e-8}
    recoded = "update(fit, contrasts = if (length(fit$contrasts)) lapply(fit$contrasts, function(x) 'contr.sum'))"
    coding = {
        "car's type III tests depend on the coding": not _is_hierarchical(fit)
        or "C(" in case.formula
        or "[[" in case.name
    }
    lost = {
        "car takes a small column for zero": _is_unevenly_scaled(fit),
        "car miscounts the df of an ill-conditioned fit": fit.kappa() >= 1e4,
    }
    _, undefined, sandwich = _doubts(case, fit)
    kind = random.Random(case.name).choice(["HC0", "HC1", "HC2", "HC3", "HC4"])
    sandwich |= _doubts_of_hc4(fit) if kind == "HC4" else {}
    last = np.eye(len(fit.coef), dtype=int)[-1]
    questions = [
        Question(
            TYPE_2_BY_REFITTING,
            lambda fit, _: fit.anova(type=2).table["Sum Sq"].to_numpy()[:-1],
            scale=lambda fit, _: scales.sigma(fit) ** 2,
        ),
        *unless(
            small | lost,
            Question("Anova(fit)", lambda fit, _: fit.anova(type=2), printed=True),
        ),
        *unless(
            small | coding,
            Question(f"Anova({recoded}, type = 3)", lambda fit, _: fit.anova(type=3), printed=True),
        ),
        *unless(
            small | lost | undefined | sandwich,
            _wald_tests("fit", 2, kind),
        ),
        *unless(small | coding | lost | undefined | sandwich, _wald_tests(recoded, 3, kind)),
        *unless(
            small,
            Question(
                f"linearHypothesis(fit, c({', '.join(map(str, last))}))$F",
                lambda fit, _: fit.linear_hypothesis(last).table["F"].to_numpy(),
                scale=scales.one,
            ),
        ),
    ]
    if len(fit.term_labels) > 1:
        questions.append(
            Question(
                "unname(cbind(vif(fit))[, 1])", lambda fit, _: fit.vif()["GVIF"].to_numpy(), scale=scales.determinants
            )
        )
    return unless(
        {
            "with no intercept, dropping a term recodes the rest": "(Intercept)" not in fit.coef,
            "car refuses an aliased fit": _is_aliased(fit),
        },
        *questions,
    )


def _selection(case, fit):
    keeps_coding = _is_hierarchical(fit) and ("(Intercept)" in fit.coef or len(fit.coef) == len(fit.term_labels))
    return unless(
        {
            "R's step stops when the rows change": fit.summary().dropped,
            "R's step counts rows of zero weight": _has_zero_weight(fit),
            "R's step can end worse where a drop recodes the rest": not keeps_coding,
            "R's step loses the brackets round a comparison": ">=" in case.formula,
        },
        Question("attr(terms(step(fit, trace = 0)), 'term.labels')", lambda fit, _: fit.step().term_labels),
    )


def _marginal_means(case, fit):
    factor = next((name for name in fit.xlevels if name in case.data), None)
    if not factor:
        return []
    reasons = {
        "emmeans codes unused levels": len(fit.xlevels.get("factor(k, levels = 4:1)", range(4))) < 4,
        "emmeans takes a small column for zero": _is_unevenly_scaled(fit),
        "R learns a function of the column again from new rows": LEARNED.search(case.formula)
        or "scale" in case.formula,
        "emmeans cannot read text in a formula": '"' in case.formula,
        "emmeans puts subtracted variables in its grid": re.search(r" - \D", case.formula),
        "emmeans weighs a derived factor by its variables' values": re.search(
            r"interaction|is\.na|ifelse|x3 [<>] 0 \||& x3", case.formula
        ),
    }
    if not any(reasons.values()):
        reasons[NO_ESTIMATES] = fit.emmeans(factor).table["emmean"].count() < 2
    arguments = f"fit, '{factor}', data = data[rownames(model.frame(fit)), ]"
    means = f"emmeans({arguments})"
    asked = unless(
        reasons,
        *unless(
            {"R has no studentized range on one df": fit.df_residual == 1},
            Question(
                f"noted(summary(pairs({means}), infer = TRUE))",
                lambda fit, _: fit.emmeans(factor).pairs(),
                printed=True,
                labelled=False,
                tukey=True,
            ),
        ),
        Question(f"noted(summary({means}))", lambda fit, _: fit.emmeans(factor), printed=True, labelled=False),
        Question(
            f"as.data.frame(pairs({means}, adjust = 'holm', infer = TRUE))",
            lambda fit, _: fit.emmeans(factor).pairs("holm").table,
            labelled=False,
        ),
    )
    if not any(reasons.values()):
        asked += _further_means(case, fit, factor, arguments)
    # lmpy words its notes on nesting and on a transformed response in its own way, so there only numbers are compared.
    same_notes = _is_hierarchical(fit) and not re.match(r"\w+\(", case.formula)
    return [replace(question, printed=question.printed and same_notes) for question in asked]


def _further_means(case, fit, factor, arguments):
    """One contrast with one adjustment, one weighting, Dunnett's test and one slope, drawn by the name of the case."""
    rng = random.Random(case.name)
    method = rng.choice(["pairwise", "revpairwise", "trt.vs.ctrl", "consec", "poly", "eff"])
    adjust = rng.choice(["none", "bonferroni", "holm", "sidak", "scheffe", "fdr"])
    weights = rng.choice(["proportional", "cells"])
    # Under na.exclude, emmeans weighs the cells of a weighted fit otherwise than under na.omit, for the same rows.
    omitting = arguments.replace("fit", "update(fit, na.action = na.omit)", "na_action" in case.options)
    means = fit.emmeans(factor)
    has_gaps = means.table["emmean"].hasnans
    if method == "poly" and means.table.columns.get_loc("emmean") > 1:  # The cells of a nested factor have no order.
        method = "consec"
    asked = [
        *unless(
            {NO_ESTIMATES: has_gaps and not means.contrast(method, adjust="none").table["estimate"].count()},
            Question(
                f"noted(contrast_table(emmeans({arguments}), '{method}', '{adjust}'))",
                lambda fit, _: fit.emmeans(factor).contrast(method, adjust=adjust),
                printed=not (has_gaps and adjust == "scheffe"),  # There R can print "(varies)" for one family's rank.
                labelled=False,
            ),
        ),
        Question(
            f"noted(summary(emmeans({omitting}, weights = '{weights}')), '{weights}')",
            lambda fit, _: fit.emmeans(factor, weights=weights),
            printed=True,
            labelled=False,
        ),
    ]
    if len(fit.xlevels[factor]) == 3:  # R's multivariate t is exact for two comparisons, and random for more.
        asked += unless(
            {"emmeans gives no multivariate t beside an inestimable mean": has_gaps},
            Question(
                f"test(contrast(emmeans({arguments}), 'trt.vs.ctrl', adjust = 'mvt'))$p.value",
                lambda fit, _: fit.emmeans(factor).contrast("trt.vs.ctrl").table["p.value"].to_numpy(),
                scale=scales.multivariate_t,
            ),
        )
    if slopes := [name for name in ("x1", "x2", "Temp") if re.search(rf"\b{name}\b", " ".join(fit.term_labels))]:
        var = rng.choice(slopes)
        asked.append(
            Question(
                f"slopes({arguments}, var = '{var}')",
                lambda fit, _: fit.emtrends(factor, var=var).table,
                labelled=False,
            )
        )
    return asked


def for_one_response(case, fit):
    if not fit.df_residual or not fit.rank:  # There is nothing to infer.
        return _summaries(fit)
    subjects = (
        _inference,
        _dummy_coefficients,
        _influence,
        _tests_of_terms,
        _selection,
        _marginal_means,
        _with_digits,
        _residuals_and_terms,
        _without_data,
        assumptions.questions,
    )
    return _summaries(fit) + [question for subject in subjects for question in subject(case, fit)]


def printed(code, ask):
    """Compare only the print-outs, where R's numbers have few more digits than it prints. R has no "Held at"."""
    return Question(
        f"trimws(capture.output(print({code})), 'right')",
        lambda fit, data: [
            line.rstrip() for line in str(ask(fit, data)).splitlines() if not line.startswith("Held at: ")
        ],
    )


def _errors(code, vcov):
    return Question(
        f"sqrt(diag({code}))",
        lambda fit, _: pd.Series(np.sqrt(np.diag(fit.vcov(vcov))), fit.coef.index)[fit.coef.notna().to_numpy()],
        scale=scales.robust_errors,
    )


def _robust(kind):
    return _errors(f"vcovHC(fit, '{kind}')", kind)


def _newey_west(case, fit):
    """sandwich closes up the gaps in a series, so with any the formula is written out."""
    lag = random.Random(case.name).randint(1, min(5, fit.nobs - 1))
    steps = np.diff(case.data.index.get_indexer(fit.model_frame().index))
    code = f"NeweyWest(fit, {lag}, prewhite = FALSE)" if fit.nobs == len(case.data) else f"with_gaps(fit, {lag})"
    return unless({"no two rows are within the lag": steps.min() > lag}, _errors(code, lmpy.newey_west(lag)))[0]


def _own_matrix():
    def ask(fit, _):
        classical = fit.vcov()
        return fit.summary(classical + np.diag(np.diag(classical))).coefficients.dropna(subset="Estimate")

    return Question(
        "V <- vcov(fit, complete = FALSE); "
        "unclass(coeftest(fit, V + diag(diag(V), nrow(V))))[rownames(V), , drop = FALSE]",
        ask,
    )


def _prediction(case, fit):
    """On some fitted rows, with each numeric column moved on by a row so that they are new."""
    rows = case.data.index.get_indexer(fit.model_frame().index[:: max(1, fit.nobs // 4)])
    moved = [name for name in ("x1", "x2") if name in case.data and f"factor({name}" not in case.formula]
    shuffle = "".join(f"new${name} <- rev(new${name}); " for name in moved)

    def ask(fit, data):
        new = data.iloc[rows]
        new = new.assign(**{name: new[name].to_numpy()[::-1] for name in moved})
        return fit.predict(new, interval="prediction", weights=2)

    code = (
        f"new <- data[c({', '.join(map(str, rows + 1))}), ]; {shuffle}"
        "predict(fit, new, interval = 'prediction', weights = 2)"
    )
    return Question(code, ask, scale=scales.interval_width)


def for_several_responses(case, fit):
    return [
        Question("unname(sapply(summary(fit), function(one) one$sigma))", lambda fit, _: fit.sigma.to_numpy()),
        *unless(
            {
                "too few df for a multivariate test": fit.df_residual <= 5 or not fit.rank,
                "R has no weighted multivariate tests": "weights" in case.options,
            },
            *(
                Question(f"anova(fit, test = '{test}')", lambda fit, _, test=test: fit.anova(test=test), printed=True)
                for test in ("Pillai", "Wilks", "Hotelling-Lawley", "Roy")
            ),
        ),
    ]


def of_dates(case):
    """A model with seasons has the usual numbers, but its summary and its marginal means differ from R's."""
    wanted = ("coef(", "c(fit$rank", "attr(terms(fit)", "fitted(", "resid(", "anova(", "new <-", "call <-")
    return [question for question in standard(case) if question.code.startswith(wanted)]


def standard(case):
    """The questions that suit a case. lmpy's own fit only decides which, and gives no expected value."""
    with warnings.catch_warnings(action="ignore"):
        try:
            fit = case.fit()
        except lmpy.LmpyError:
            return basic()
        exact = fit.df_residual and np.any(np.asarray(fit.sigma) < 1e-7 * np.asarray(np.abs(fit.fitted).max(axis=0)))
        further = for_several_responses(case, fit) if np.ndim(fit.coef) == 2 else for_one_response(case, fit)
        return basic() + unless({"the residuals are rounding error": exact}, PRINT_OUT, *further)
