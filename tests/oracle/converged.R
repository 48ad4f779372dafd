# R's glm and glm.nb, run until the estimates stop moving.
# glm.fit stops on the deviance, which leaves half the digits of an estimate open, and takes its errors from the step
# before. A small epsilon would also keep aliased columns. So glm.fit is started again from its own answer instead.

settle <- function(tolerance) function(x, y, weights = NULL, start = NULL, etastart = NULL, mustart = NULL,
                                       offset = NULL, family, control, intercept = TRUE, ...) {
  x <- as.matrix(x)
  run <- function(...) glm.fit(x, y, weights, ..., offset = offset, family = family, intercept = intercept)
  restart <- function(coefficients) run(start = replace(coefficients, is.na(coefficients), 0))
  fit <- tryCatch(run(etastart = etastart), error = function(e) {
    average <- if (NCOL(y) == 2) sum(y[, 1]) / sum(y) else mean(if (is.factor(y)) y != levels(y)[1] else y)
    tryCatch(restart(lm.fit(x, rep(family$linkfun(average), nrow(x)))$coefficients),
             error = function(e) stop("no valid start"))
  })
  for (round in 1:150) {
    before <- fit$linear.predictors
    fit <- tryCatch(restart(fit$coefficients), error = function(e) stop("does not settle"))
    if (fit$boundary || (round > 25 && at_edge(fit))) break
    if (max(abs(fit$linear.predictors - before)) <= tolerance * max(abs(before), 1e-3 * !is.null(offset))) {
      if (at_edge(fit)) break
      return(fit)
    }
  }
  stop(if (fit$boundary || at_edge(fit)) "a mean is at the edge" else "does not settle", sprintf(" at %.17g", fit$deviance))
}

at_edge <- function(fit) {
  mu <- fit$fitted.values[fit$prior.weights > 0]
  name <- fit$family$family
  if (name %in% c("binomial", "quasibinomial")) return(any(mu < 1e-12 | mu > 1 - 1e-12))
  (name != "gaussian" || fit$family$link != "identity") && min(abs(mu)) < 1e-9 * max(abs(mu))
}

converged <- settle(1e-12)

# A copy of one of R's functions that calls other functions in place of its own.
using <- function(f, ...) `environment<-`(f, list2env(list(...), parent = environment(f)))

converged_drop1 <- using(stats:::drop1.glm, glm.fit = settle(1e-8))

converged_anova <- function(fit, test) {
  fit$method <- settle(1e-8)
  anova(fit, test = test)
}

converged_nb <- using(MASS::glm.nb, converged = converged, theta.ml = function(y, mu, n, weights, ...) {
  theta <- tryCatch(MASS::theta.ml(y, mu, n, weights, limit = 50, eps = 1e-9), error = function(e) Inf)
  if (theta > 1e4 || !is.null(attr(theta, "warn"))) stop("theta runs away")
  theta
})

# In lmpy a row of zero weight is like a deleted row. R counts it in some likelihoods and in sandwich's estimators.
without_zero_weights <- function(fit) {
  if (all(fit$prior.weights > 0)) return(fit)
  eval(bquote(update(fit, subset = !rownames(data) %in% .(names(which(fit$prior.weights == 0))))), globalenv())
}

# The p-value of the last term, from the comparison of two fits.
against_smaller <- function(fit, test) {
  smaller <- update(fit, paste(". ~ . -", tail(labels(terms(fit)), 1)))
  if (inherits(fit, "negbin") && smaller$rank == fit$rank) stop("no df to test")
  cbind("Pr()" = rev(anova(smaller, fit, test = test))[2, 1])
}

signed_square <- function(x) x * abs(x)
