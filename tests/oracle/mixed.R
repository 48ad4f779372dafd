# lme4's fit, run until the estimates stop moving. Its own rule leaves three or four digits of a variance open.

tight_optimizer <- function(par, fn, lower, upper, control, ...) {
  search <- function(start, radius) {
    control <- list(rhobeg = radius, rhoend = 1e-9, maxfun = 2e4, npt = 2 * length(start) + 1)
    minqa::bobyqa(start, fn, lower, upper, control)$par
  }
  found <- search(search(par, 0.2), 0.02)
  if (fn(found) < fn(par)) par <- found  # The search first moves away from the boundary, and may not find its way back.
  # lmerTest's steps are a share of each parameter, so one that is nearly zero has a derivative of rounding error.
  zeroed <- replace(par, abs(par) < 1e-4, 0)
  if (fn(zeroed) < fn(par) + 1e-11) par <- zeroed
  list(par = par, fval = fn(par), conv = 0)
}

tightly <- function() lme4::lmerControl(tight_optimizer, calc.derivs = FALSE, check.nobs.vs.nRE = "ignore")

# lme4's parameters for the variances and covariances in the order of as.data.frame(VarCorr(fit)).
theta_of <- function(variances, sizes) {
  relative <- split(head(variances, -1) / tail(variances, 1), rep(seq_along(sizes), sizes * (sizes + 1) / 2))
  unname(unlist(Map(function(values, size) {
    S <- diag(values[1:size] * (1 + 1e-13) + 1e-20, size)
    S[lower.tri(S)] <- values[-(1:size)]
    S[upper.tri(S)] <- t(S)[upper.tri(S)]
    t(chol(S))[lower.tri(S, diag = TRUE)]
  }, relative, sizes)))
}

variances <- function(fit) as.data.frame(lme4::VarCorr(fit))

# lmerTest's type 2 has SAS's rule for which terms contain a factor. car's rule is the one that lm's table has.
type_2_f <- function(fit) with(car::Anova(fit, type = 2), Chisq / Df)
