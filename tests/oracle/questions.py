"""What to ask of any model. A question is left out only where R's answer would be rounding noise or a departure."""

import re
import warnings

import numpy as np
import pandas as pd

import lmpy

from .case import Question

# R works these out afresh from new rows, and lmpy keeps what it learned.
LEARNED = re.compile(r"\b(mean|sd|median|min|max|quantile|cut|as\.numeric|as\.integer|relevel|C|ordered)\(|labels")


TYPE_2_BY_REFITTING = (
    "X <- model.matrix(fit); has <- attr(terms(fit), 'factors') > 0; "
    "w <- sqrt(c(fit$weights, rep(1, nrow(X)))[1:nrow(X)]);"
    "e <- function(terms) qr.resid(qr(w * X[, fit$assign %in% terms]), w * (X %*% coef(fit)));"
    "sapply(1:ncol(has), function(j) { rest <- c(0, which(colSums(has[has[, j], , drop = FALSE]) < sum(has[, j])));"
    "sum((e(rest) - e(c(rest, j)))^2) })"
)


def _column_lengths(fit):
    lengths = np.hypot.reduce(fit.model_matrix().to_numpy(), axis=0, initial=0)
    return np.where(lengths > 0, lengths, 1)


def _coefficient_unit(fit):
    """The size of coefficient with which each column would be as long as the response."""
    response = np.asarray(fit.fitted.dropna()) + np.asarray(fit.resid.dropna())
    size = np.hypot.reduce(response) + np.hypot.reduce(np.asarray(fit.fitted.dropna()))
    return np.multiply.outer(1 / _column_lengths(fit), size)


def _response_unit(fit):
    return np.nanmax(np.abs(fit.fitted.to_numpy()) + np.abs(fit.resid.to_numpy()), axis=0)


def basic():
    return [
        Question("coef(fit)", lambda fit, _: fit.coef, scale=_coefficient_unit),
        Question("c(fit$rank, df.residual(fit), nobs(fit))", lambda fit, _: [fit.rank, fit.df_residual, fit.nobs]),
        Question("attr(terms(fit), 'term.labels')", lambda fit, _: fit.term_labels),
        Question("fitted(fit)", lambda fit, _: fit.fitted, scale=_response_unit, labelled=False),
        Question("resid(fit)", lambda fit, _: fit.resid, scale=_response_unit, labelled=False),
        Question("fit", lambda fit, _: fit, printed=True),
    ]


def _summary_numbers(fit, _):
    summary = fit.summary()
    return [summary.sigma, summary.r_squared, summary.adj_r_squared, *(summary.fstatistic or ())]


def _is_hierarchical(fit):
    terms = {frozenset(re.split(r":(?![^(]*\))", label)) for label in fit.term_labels}
    return all(len(term) == 1 or all(term - {variable} in terms for variable in term) for term in terms)


def for_one_response(case, fit):
    full_rank, has_intercept = fit.rank == len(fit.coef), "(Intercept)" in fit.coef
    no_zero_weight = fit.nobs == len(fit.model_frame())
    # car and emmeans take a value that is small beside another column's for zero.
    alike_in_size = len(fit.coef) and np.ptp(np.log10(_column_lengths(fit))) < 2
    questions = [
        Question("summary(fit)", lambda fit, _: fit.summary(), printed=True),
        Question("coef(summary(fit))", lambda fit, _: fit.summary().coefficients.dropna(subset="Estimate")),
        Question(
            "with(summary(fit), c(sigma, r.squared, adj.r.squared, summary(fit)$fstatistic))",
            _summary_numbers,
            scale=lambda fit: np.r_[fit.sigma, np.ones(len(_summary_numbers(fit, None)) - 1)],
        ),
        Question(
            "unname(summary(fit)$residuals)",
            lambda fit, _: fit.summary().residuals.to_numpy(),
            scale=lambda fit: np.abs(fit.effects).max(),
        ),
        Question("anova(fit)", lambda fit, _: fit.anova(), printed=True),
    ]
    if not fit.df_residual or not fit.rank:  # With no coefficient, R's summary counts the zero weights in its df.
        return questions if len(fit.coef) or no_zero_weight else questions[1:]
    questions += [
        Question("confint(fit, level = 0.9)", lambda fit, _: fit.confint(0.9)),
        Question("c(logLik(fit), AIC(fit), BIC(fit))", lambda fit, _: [fit.loglik, fit.aic, fit.bic]),
        Question("drop1(fit, test = 'F')", lambda fit, _: fit.drop1(), printed=True),
    ]
    well_placed = no_zero_weight or "na_action" not in case.options  # R misplaces zero weights among excluded rows.
    if well_placed:
        questions.append(Question("hatvalues(fit)", lambda fit, _: fit.hatvalues(), labelled=False))
    if full_rank and not LEARNED.search(case.formula):
        questions.append(_prediction(case, fit))
    plain = all(re.fullmatch(r"[\w.:]+", label) for label in fit.term_labels)
    if (
        plain
        and fit.xlevels
        and "TRUE" not in str(list(fit.model_matrix()))
        and "offset" not in case.name
        and "l" not in fit.model_frame()
    ):
        questions.append(Question("dummy.coef(fit)", lambda fit, _: fit.dummy_coef(), printed=True))
        questions.append(
            Question("unname(unlist(dummy.coef(fit)))", lambda fit, _: np.concatenate(list(fit.dummy_coef().values())))
        )
    if fit.hatvalues().max() < 1 - 1e-6 and fit.df_residual > 1:
        for name in ("rstandard", "rstudent", "cooks.distance", "dffits", "dfbetas"):
            if well_placed:
                method = name.replace(".", "_")
                questions.append(Question(f"{name}(fit)", lambda fit, _, m=method: getattr(fit, m)(), labelled=False))
        if no_zero_weight and fit.sigma * min(1, *_column_lengths(fit)) > 1e-9:  # sandwich zeroes small scores.
            questions += map(_robust, ("HC0", "HC1", "HC2", "HC3"))
    if has_intercept and fit.term_labels and full_rank:
        questions.append(
            Question(
                TYPE_2_BY_REFITTING,
                lambda fit, _: fit.anova(type=2).table["Sum Sq"].to_numpy()[:-1],
                scale=lambda fit: fit.deviance,
            )
        )
        if alike_in_size and fit.kappa() < 1e4:  # Beyond that, car can give a term more df than it has columns.
            questions.append(Question("Anova(fit)", lambda fit, _: fit.anova(type=2), printed=True))
        if _is_hierarchical(fit) and "C(" not in case.formula and "[[" not in case.name:
            recoded = (
                "update(fit, contrasts = if (length(fit$contrasts)) lapply(fit$contrasts, function(x) 'contr.sum'))"
            )
            questions.append(Question(f"Anova({recoded}, type = 3)", lambda fit, _: fit.anova(type=3), printed=True))
        if len(fit.term_labels) > 1:
            questions.append(Question("unname(cbind(vif(fit))[, 1])", lambda fit, _: fit.vif()["GVIF"].to_numpy()))
        last = ", ".join(map(str, np.eye(len(fit.coef), dtype=int)[-1]))
        questions.append(
            Question(
                f"linearHypothesis(fit, c({last}))$F",
                lambda fit, _: fit.linear_hypothesis(np.eye(len(fit.coef))[-1]).table["F"].to_numpy(),
            )
        )
    keeps_its_coding = _is_hierarchical(fit) and (has_intercept or len(fit.coef) == len(fit.term_labels))
    if not fit.summary().dropped and full_rank and keeps_its_coding and ">=" not in case.formula:
        questions.append(
            Question("attr(terms(step(fit, trace = 0)), 'term.labels')", lambda fit, _: fit.step().term_labels)
        )
    factors = [name for name in fit.xlevels if name in case.data]
    if (
        factors
        and case.formula.startswith("y ~")
        and len(fit.xlevels.get("factor(k, levels = 4:1)", range(4))) == 4  # emmeans codes the unused levels too.
        and alike_in_size
        and _is_hierarchical(fit)
        and not LEARNED.search(case.formula)
        and not re.search(r" - \D|scale|interaction|is\.na|ifelse|x3 [<>] 0 \||& x3", case.formula)
    ):
        means = f"emmeans(fit, '{factors[0]}', nesting = NULL, data = data[rownames(model.frame(fit)), ])"
        estimable = int(fit.emmeans(factors[0]).table["emmean"].count()) > 1  # With none, R's labels are for z tests.
        tukey = f"summary(pairs({means}), infer = TRUE)"
        if estimable and fit.df_residual > 1:  # R has no studentized range on one degree of freedom.
            questions.append(
                Question(
                    tukey, lambda fit, _: fit.emmeans(factors[0]).pairs(), printed=True, labelled=False, tukey=True
                )
            )
        questions += estimable * [
            Question(f"summary({means})", lambda fit, _: fit.emmeans(factors[0]), printed=True, labelled=False),
            Question(
                f"as.data.frame(pairs({means}, adjust = 'holm', infer = TRUE))",
                lambda fit, _: fit.emmeans(factors[0]).pairs("holm").table,
                labelled=False,
            ),
        ]
    return questions


def printed(code, ask):
    """Compare only the print-outs, where R's numbers have few more digits than it prints."""
    return Question(
        f"trimws(capture.output(print({code})), 'right')",
        lambda fit, data: [line.rstrip() for line in str(ask(fit, data)).splitlines()],
    )


def _robust(kind):
    return Question(
        f"sqrt(diag(vcovHC(fit, '{kind}')))",
        lambda fit, _: pd.Series(np.sqrt(np.diag(fit.vcov(kind))), fit.coef.index)[fit.coef.notna().to_numpy()],
        # Dividing by 1 − h magnifies R's error in the leverage.
        scale=lambda fit: np.sqrt(np.diag(fit.vcov()))[fit.coef.notna().to_numpy()] / (1 - fit.hatvalues().max()),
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
    return Question(code, ask)


def for_several_responses(fit):
    questions = [
        Question(
            "unname(sapply(summary(fit), function(one) one$sigma))",
            lambda fit, _: fit.sigma.to_numpy(),
            scale=lambda fit: fit.sigma.to_numpy(),
        )
    ]
    if fit.df_residual > 5 and fit.rank:
        questions += [
            Question(f"anova(fit, test = '{test}')", lambda fit, _, test=test: fit.anova(test=test), printed=True)
            for test in ("Pillai", "Wilks", "Hotelling-Lawley", "Roy")
        ]
    return questions


def standard(case):
    """The questions that suit a case. lmpy's own fit only decides which, and gives no expected value."""
    with warnings.catch_warnings(action="ignore"):
        try:
            fit = case.fit()
        except lmpy.LmpyError:
            return basic()
        if fit.df_residual and np.any(np.asarray(fit.sigma) < 1e-7 * np.asarray(np.abs(fit.fitted).max(axis=0))):
            return basic()[:-1]
        return basic() + (for_several_responses(fit) if np.ndim(fit.coef) == 2 else for_one_response(case, fit))
