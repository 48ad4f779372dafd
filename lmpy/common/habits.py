"""What R, statsmodels and patsy call things, and how lmpy spells each.

These are not aliases. A habit from elsewhere gets an error that teaches the one spelling:

>>> import lmpy
>>> fit = lmpy.lm("Gas ~ Temp", lmpy.datasets.load("whiteside"))
>>> fit.params
Traceback (most recent call last):
lmpy.common.errors.NoSuchAttribute: A fit has no 'params'. Write fit.coef.
"""

from typing import Literal

from lmpy.common.errors import NoSuchAttribute

Place = Literal["attribute", "option", "choice", "function"]


def _by_unit(method: str) -> str:
    """Return the advice for a lag or a difference, which must not run from one unit of a panel into the next."""
    return (
        "Make it a column first, from rows in order of time, with a row for every period. "
        f'For several units write data.groupby("id")["x"].{method}, and for one series data["x"].{method}.'
    )


# For each place, the names that share a piece of advice. An option may be tied to one function, as "step.trace" is.
# "predict.*" is for any option that is not near one of that function's own, and "family.*" for any such choice.
_HABITS: dict[Place, dict[str, str]] = {
    "attribute": {
        "coefficients params coefs fe_params": "Write fit.coef.",
        "fixef": "A mixed model's fixed effects are its coefficients. Write fit.coef.",
        "coef_": 'Write fit.coef, which has the intercept too, as "(Intercept)".',
        "intercept intercept_": 'Write fit.coef["(Intercept)"].',
        "bse se std_errors": 'Write fit.summary().coefficients["Std. Error"].',
        "tvalues": 'Write fit.summary().coefficients["t value"].',
        "pvalues p_values": 'Write fit.summary().coefficients["Pr(>|t|)"].',
        "r_squared rsquared r2": "Only a fit by least squares has one. Write fit.summary().r_squared.",
        "adj_r_squared rsquared_adj": "Write fit.summary().adj_r_squared.",
        "fstatistic fvalue f_pvalue": "Write fit.summary().fstatistic, or fit.glance().",
        "fit": "lm() has already fitted the model, so leave out .fit().",
        "conf_int": "Write fit.confint(level=0.95).",
        "cov_params": "Write fit.vcov().",
        "fittedvalues fitted_values": "Write fit.fitted.",
        "df_resid": "Write fit.df_residual.",
        "llf logLik": "Write fit.loglik.",
        "VarCorr cov_re vcomp": "For a mixed model, write fit.variances().",
        "random_effects": "For a mixed model, write fit.ranef().",
        "isSingular": "For a mixed model, write fit.is_singular.",
        "ssr": "Write fit.deviance.",
        "get_prediction": 'Write fit.predict(newdata, interval="confidence").',
        "forecast get_forecast": 'Give the future times to predict, as in fit.predict({"date": dates}).',
        "as_latex as_html as_text": "Write to_latex(), to_html() or to_text().",
        "get_influence influence_measures": "Write fit.augment().",
        "get_robustcov_results": 'Write fit.summary("HC3").',
        "f_test t_test wald_test": 'Write fit.linear_hypothesis("x = 0").',
    },
    "option": {
        "cov_type se_type white_adjust": 'Write vcov="HC3", or for autocorrelation (HAC) vcov=lmpy.newey_west(lag).',
        "maxlags": "Write vcov=lmpy.newey_west(lag).",
        "cov_kwds clusters groups": 'For clusters, write cluster="firm".',
        "alpha conf_level": "Write the confidence, as level=0.95.",
        "biglm.family biglm.link": 'For a generalised model, call lmpy.bigglm(formula, source, "binomial").',
        "family lm.link": 'For a logistic or other generalised model, call lmpy.glm(formula, data, "binomial").',
        "glm.start glm.start_params glm.etastart glm.mustart glm.init_theta": "It needs no starting values.",
        "glm.control glm.maxit glm.maxiter glm.epsilon": "It converges to nearly full precision, so leave this out.",
        "lmer.family": "lmer fits only normal responses. For others, call lmpy.glm with clustered errors.",
        "lmer.vcov lmer.cluster": "The random terms give the covariance. For clustered errors, call lmpy.lm.",
        "lmer.groups lmer.re_formula lmer.random": "Write the random terms in the formula, as in y ~ x + (x | id).",
        "lmer.control lmer.start": "It converges to nearly full precision or raises an error, so leave this out.",
        "re_form": "For a mixed model's fixed effects alone, write random=False.",
        "REML": "Write reml=False for maximum likelihood.",
        "ddf": "The degrees of freedom of a mixed model are always Satterthwaite's, so leave this out.",
        "exposure": 'Write offset="log(exposure)".',
        "freq_weights var_weights": 'Write weights="w".',
        "typ": "Write type=2.",
        "missing": 'Write na_action="omit".',
        "drop1.test add1.test": "The model decides the test, F or chi-squared, so leave this out.",
        "summary.vcov summary.cluster": "A fit with Error(), or a local one, has no robust covariance.",
        "predict.*": 'New values go in a table, as in fit.predict({"x": [3]}).',
        "step.trace": "It prints nothing, so leave this out. The steps are in the result's .path.",
    },
    "choice": {
        "vcov.HAC vcov.NW vcov.newey_west": "Write vcov=lmpy.newey_west(lag).",
        "family.logit family.logistic family.bernoulli family.binary": 'Write "binomial".',
        "family.probit": 'Write "binomial", link="probit".',
        "family.nb family.negbin family.nbinom family.NegativeBinomial": 'Write "negative.binomial".',
        "family.normal family.Normal": 'Write "gaussian".',
        "family.quasi": 'Write "quasibinomial" or "quasipoisson".',
        "family.*": 'Give only its name, as text, and any link apart, as in "binomial", link="probit".',
        "link.logistic": 'Write "logit".',
        "link.inverse_power link.InversePower link.reciprocal": 'Write "inverse".',
        "link.inverse_squared link.InverseSquared": 'Write "1/mu^2".',
        "test.Chisq test.LRT test.LR": "The model decides the test, F or chi-squared, so leave this out.",
        "vcov.cluster": 'Write cluster="firm".',
        "vcov.nonrobust vcov.const vcov.classical": 'Write "iid".',
    },
    "function": {
        "Treatment": 'To choose the reference level, write relevel(factor(x), ref = "b").',
        "Sum Helmert Poly": 'Write C(x, "sum"), C(x, "helmert") or C(x, "poly").',
        "Q": "Put such a name in backticks, as in `a b`.",
        "ln": "The natural logarithm is log(x).",
        "lag l L shift dplyr::lag stats::lag": _by_unit("shift(1)"),
        "lead f dplyr::lead": _by_unit("shift(-1)"),
        "diff d D np.diff": _by_unit("diff()"),
        "i": 'For indicators, write factor(x), or relevel(factor(x), ref = "b"). Arithmetic goes in a capital I().',
        "s te lo rcs cr": "For a smooth curve, write a spline such as ns(x, 4).",
        "residuals resid": 'Put them in the table first, as in data["e"] = fit.resid.',
        "fitted predict": 'Put them in the table first, as in data["yhat"] = fit.fitted.',
        "weekdays wday dayofweek day_name": "Write weekday(t).",
        "months month_name": "Write month(t).",
        "quarters": "Write quarter(t).",
        "standardize": "Write scale(x), which divides by the standard deviation with n − 1.",
        "center": "Write scale(x, scale = FALSE).",
    },
}


def missing_attribute(owner: object, name: str, called: str) -> object:
    """Refuse a name for `__getattr__`, with lmpy's spelling if it is another library's.

    Any other name raises its first error again, such as a property's own.
    """
    if hint := advice("attribute", name):
        raise NoSuchAttribute(f"A {called} has no {name!r}.{hint}")
    return object.__getattribute__(owner, name)


def advice(place: Place, name: str) -> str:
    """Return a space and a sentence with lmpy's spelling, or nothing if the name is not a known habit."""
    return next((f" {text}" for names, text in _HABITS[place].items() if name in names.split()), "")
