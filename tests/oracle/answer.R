# Usage: Rscript answer.R REQUESTS ANSWERS. Each is a file with a JSON object on each line.
# A request has a table, the code that fits a model to it, and the code of each question.

suppressMessages({
  library(jsonlite)
  library(splines)
  library(car)
  library(sandwich)
  library(lmtest)
  library(emmeans)
})
invisible(icuSetCollate(locale = "en_US"))
options(width = 80, warn = -1, useFancyQuotes = TRUE)
folder <- dirname(sub("--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
source(file.path(folder, "converged.R"))
source(file.path(folder, "mixed.R"))

as_column <- function(column) {
  values <- sapply(column$values, function(value) if (is.null(value)) NA else value)
  switch(column$type,
    number = as.numeric(values),
    integer = as.integer(values),
    logical = as.logical(values),
    text = as.character(values),
    date = as.Date(values),
    time = .POSIXct(as.numeric(values), column$zone),
    factor(values, unlist(column$levels), ordered = column$type == "ordered")
  )
}

describe <- function(value, printed, digits) {
  text <- if (printed) paste(capture.output(if (is.null(digits)) print(value) else print(value, digits = digits)), collapse = "\n")
  if (is.character(value)) return(list(strings = I(unname(value))))
  if (is.data.frame(value)) value <- data.matrix(value[sapply(value, is.numeric)], rownames.force = TRUE)
  if (!is.numeric(value)) return(list(text = text))
  rows <- if (is.matrix(value)) rownames(value) else names(value)
  list(
    numbers = paste(sprintf("%.17g", as.numeric(value)), collapse = " "),
    rows = if (length(rows)) I(rows),
    columns = if (length(colnames(value))) I(colnames(value)),
    text = text
  )
}

attempt <- function(work) {
  tryCatch(suppressMessages(work), error = function(e) list(error = conditionMessage(e)))
}

# Rarely, R keeps a column that its own rule sets aside, and fits a coefficient to rounding error.
keeps_noise <- function(fit) {
  if (inherits(fit, "aovlist")) return(any(sapply(fit, keeps_noise)))
  if (isS4(fit) || !fit$rank) return(FALSE)
  r <- abs(qr.R(fit$qr)[1:fit$rank, 1:fit$rank, drop = FALSE])
  any(diag(r) < 1e-12 * apply(r, 2, max))
}

# In lmpy a variable that no term uses, such as z in y ~ . - z, drops no rows.
ignoring_subtracted <- function(na_action) function(frame) {
  model <- attr(frame, "terms")
  in_terms <- if (length(attr(model, "factors"))) which(rowSums(attr(model, "factors")) > 0)
  variables <- seq_len(length(attr(model, "variables")) - 1)
  subtracted <- setdiff(variables, c(attr(model, "response"), attr(model, "offset"), in_terms))
  dropped <- attr(na_action(frame[setdiff(seq_along(frame), subtracted)]), "na.action")
  if (is.null(dropped)) frame else structure(frame[-dropped, , drop = FALSE], na.action = dropped)
}

# One table of summary(aov), with the F columns that R leaves out where there are no residuals.
aov_table <- function(table) {
  columns <- c("Df", "Sum Sq", "Mean Sq", "F value", "Pr(>F)")
  full <- matrix(NA_real_, nrow(table), 5, dimnames = list(trimws(rownames(table)), columns))
  full[, names(table)] <- as.matrix(table)
  full
}

strata_table <- function(fit) {
  strata <- summary(fit)
  label <- function(names) ifelse(names %in% names(attr(fit, "labels")), attr(fit, "labels")[names], names)
  do.call(rbind, lapply(setdiff(names(strata), "Error: E0"), function(name) {
    table <- aov_table(strata[[name]][[1]])
    `rownames<-`(table, sprintf("%s, %s", label(sub("Error: ", "", name)), label(rownames(table))))
  }))
}

# R takes no weights with strata. This is its unweighted fit of every column times the root of the weight.
# The matrices T0, T1, ... are the intercept and the treatment terms, and E0, E1, ... those of Error().
weighted_aov <- function(formula, data, weights, na.action) {
  data$root <- sqrt(eval(substitute(weights), data))
  data <- droplevels(na.action(data))
  labels <- attr(terms(formula), "term.labels")
  error <- grep("^Error", labels, value = TRUE)
  intercept <- attr(terms(formula), "intercept") == 1
  columns <- list(y = data$root * eval(formula[[2]], data))
  names <- c()
  matrices <- function(prefix, labels) {
    model <- terms(reformulate(labels, intercept = intercept))
    X <- model.matrix(model, data)
    for (term in unique(attr(X, "assign"))) {
      columns[[paste0(prefix, term)]] <<- data$root * X[, attr(X, "assign") == term, drop = FALSE]
      names[paste0(prefix, term)] <<- c("(Intercept)", attr(model, "term.labels"))[term + 1]
    }
    paste0(prefix, unique(attr(X, "assign")), collapse = " + ")
  }
  treatments <- matrices("T", setdiff(labels, error))
  model <- sprintf("y ~ 0 + %s + Error(%s)", treatments, matrices("E", sub("^Error", "", error)))
  structure(aov(as.formula(model), columns), labels = names)
}

# emmeans needs contrasts that sum to zero where there are strata.
with_sum_contrasts <- function(formula) {
  options(contrasts = c("contr.sum", "contr.poly"))
  eval(bquote(aov(.(formula), data)), globalenv())
}

# With crossed errors, emmeans on aov has other standard errors for the means than it has on the same mixed model.
# These are the mixed model's: N·Var = MS(unit) + MS(a) − MS(the third stratum) + (levels of b − 1)·MS(Within).
crossed_means <- function(fit) {
  errors <- strata_table(fit)
  errors <- errors[grep("Residuals", rownames(errors)), ]
  errors <- errors[c(1:3, nrow(errors)), ]
  shares <- tapply(c(1, 1, -1, nlevels(data$b) - 1) * errors[, "Mean Sq"], rownames(errors), sum)
  df <- sum(shares)^2 / sum(shares^2 / errors[names(shares), "Df"])
  emmean <- c(tapply(data$y, data$b, mean))
  SE <- sqrt(sum(shares) / nrow(data))
  cbind(emmean, SE, df, lower.CL = emmean - qt(0.975, df) * SE, upper.CL = emmean + qt(0.975, df) * SE)
}

# emmeans can count rounding error in the rank of a family, as 3 for the pairs of three means. So it is given the rank.
contrast_table <- function(means, method, adjust) {
  family <- contrast(means, method, adjust = adjust)
  sizes <- svd(rbind(0, family@linfct[!is.na(predict(family)), , drop = FALSE]))$d
  summary(family, infer = TRUE, scheffe.rank = sum(sizes > 1e-10 * sizes[1]))
}

# The tests of each within-subject term, from the multivariate fit of its orthonormal contrasts.
# R prints the epsilons to four digits and does not return them, so they are worked out here. The p-values are R's.
sphericity <- function(data, between, within) {
  options(contrasts = c("contr.sum", "contr.poly"))
  data <- data[do.call(order, data[c("unit", all.vars(within))]), ]
  units <- data[!duplicated(data$unit), ]
  Y <- matrix(data$y / sd(data$y), nrow(units), byrow = TRUE)
  cells <- model.matrix(within, data[data$unit == data$unit[1], ])
  do.call(rbind, lapply(seq_along(labels(terms(within))), function(term) {
    units$Z <- Y %*% qr.Q(qr(cells[, attr(cells, "assign") == term]))
    fit <- lm(update(between, Z ~ .), units)
    q <- ncol(units$Z); n <- fit$df.residual
    if (q == 1) {
      p <- summary(aov(fit), intercept = TRUE)[[1]][["Pr(>F)"]]
      table <- cbind(1, NA, 1, p, 1, p)
    } else {
      tests <- anova(fit, test = "Spherical")
      mauchly <- if (n >= q) mauchly.test(fit) else list(statistic = NA, p.value = NA)
      S <- crossprod(resid(fit))
      gg <- sum(diag(S))^2 / (q * sum(S^2))
      hf <- ((n + 1) * q * gg - 2) / (q * (n - q * gg))
      table <- cbind(mauchly$statistic, mauchly$p.value, gg, tests[["G-G Pr"]], hf, tests[["H-F Pr"]])
    }
    rows <- paste0(c("", sprintf("%s:", labels(terms(between)))), labels(terms(within))[term])
    columns <- c("Mauchly W", "p-value", "GG eps", "Pr(>F[GG])", "HF eps", "Pr(>F[HF])")
    structure(head(table, -1), dimnames = list(rows, columns))
  }))
}

# A table from emmeans, with the notes that lmpy prints under it: its weights, and what R says only in a message.
noted <- function(table, weights = NULL) {
  notes <- NULL
  withCallingHandlers(table, message = function(m) {
    if (grepl("may be misleading|nesting structure", m$message)) notes <<- c(notes, gsub("\\s+", " ", trimws(m$message)))
  })
  lines <- attr(table, "mesg")
  if (any(grepl("averaged over", lines))) notes <- c(sprintf("Weights used: %s", weights), notes)
  structure(table, mesg = append(lines, notes, grep("^Confidence level", lines) - 1))
}

# emtrends takes a forward difference, good to three digits. The mean of a small step each way is good to nine.
slopes <- function(..., var) {
  step <- 1e-5 * sd(data[[var]], na.rm = TRUE)
  forward <- emtrends(..., var = var, delta.var = step)
  forward@linfct <- (forward@linfct + emtrends(..., var = var, delta.var = -step)@linfct) / 2
  as.data.frame(forward)
}

as_omitted <- function(fit) replace(fit, "na.action", NULL)

every_seventh <- function(rows) unname(as.matrix(rows)[seq(1, NROW(rows), 7), ])

year <- function(t) as.POSIXlt(t)$year + 1900
quarter <- function(t) factor(quarters(t), paste0("Q", 1:4))
month <- function(t) factor(months(t, TRUE), month.abb)
weekday <- function(t) factor(weekdays(t, TRUE), c("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"))

# Newey and West's covariance, where the distance between two rows is that in the table.
with_gaps <- function(fit, lag) {
  fit <- as_omitted(fit)
  place <- match(rownames(fit$model), rownames(data))
  changes <- estfun(fit) %*% bread(fit) / nobs(fit)
  t(changes) %*% pmax(1 - abs(outer(place, place, "-")) / (lag + 1), 0) %*% changes
}

# The rows of positive weight, and the columns that are not aliased.
parts <- function(fit) {
  w <- if (is.null(fit$weights)) rep(1, nrow(fit$model)) else fit$weights
  offset <- if (is.null(fit$offset)) 0 * w else fit$offset
  X <- model.matrix(fit)[w > 0, !is.na(coef(fit)), drop = FALSE]
  root <- sqrt(w[w > 0])
  has_constant <- sum(qr.resid(qr(root * X), root)^2) < 1e-20 * sum(root^2)
  list(X = X, y = c(model.response(fit$model))[w > 0], offset = offset[w > 0], root = root, has_constant = has_constant)
}

# lmtest ignores weights and offsets, and counts aliased columns. This is the same model with none of them.
# Its columns are orthonormal, and its response has unit variance, since lmtest takes small numbers for zero.
scaled <- function(fit) with(parts(fit), {
  Q <- qr.Q(qr(root * X, tol = 0))
  z <- root * (y - offset) / sigma(fit)
  lm(z ~ 0 + Q)
})

is_free <- function(fit) hatvalues(scaled(fit)) < 1 - 1e-12

test_numbers <- function(test) {
  if (is.null(test)) NA_real_ else unname(c(test$statistic, test$parameter, test$p.value))
}

as_test <- function(f, df) list(statistic = f, parameter = df, p.value = pf(f, df[1], df[2], lower.tail = FALSE))

breusch_pagan <- function(fit, studentize) {
  columns <- scaled(fit)$model
  columns$X <- parts(fit)$X
  test <- bptest(z ~ 0 + Q, ~X, studentize = studentize, data = columns)
  if (test$parameter) test
}

# Each cell's responses are measured from their weighted mean. With no weights that changes nothing.
levene <- function(fit, center) with(parts(fit), {
  factors <- attr(terms(fit), "factors")
  cell <- interaction(fit$model[rownames(X), rowSums(factors) > 0, drop = FALSE], drop = TRUE)
  if (nlevels(cell) == 1) return(NULL)
  r <- root * resid(lm(y - offset ~ cell, weights = root^2)) / sigma(fit)
  test <- leveneTest(r, cell, center = center)
  if (max(table(cell)) > 2 && test$F[1] < 1e18) as_test(test$F[1], test$Df)
})

# The exact p-value depends on the eigenvalues of the differences' cross-product, in the space of the residuals.
durbin_watson <- function(fit, alternative, exact) {
  model <- scaled(fit)
  test <- dwtest(model, alternative = alternative, exact = exact, iterations = 100)
  eigenvalues <- svd(diff(qr.Q(model$qr, complete = TRUE)[, -(1:fit$rank)]))$d^2
  if (exact && min(eigenvalues) < 1e-10) stop("an eigenvalue is zero")
  if (exact && min(abs(eigenvalues - test$statistic)) < 1e-3) stop("d is near an eigenvalue")
  test
}

breusch_godfrey <- function(fit, order, type) {
  model <- scaled(fit)
  lags <- embed(c(rep(0, order), resid(model)), order + 1)[, -1]
  if (qr(cbind(model$model$Q, lags))$rank < fit$rank + order) stop("a lag is aliased")
  bgtest(model, order, type = type)
}

# resettest() has no weights, and loses the powers of fitted values that are far from zero.
reset_by_anova <- function(fit, powers) with(parts(fit), {
  f <- c(X %*% na.omit(coef(fit)))
  if (diff(range(f)) < 1e-12 * max(abs(f))) return(NULL)
  added <- outer(if (has_constant) f - mean(f) else f, powers, "^")
  tests <- anova(lm(y - offset ~ 0 + X, weights = root^2), lm(y - offset ~ 0 + X + added, weights = root^2))
  if (tests$Df[2]) as_test(tests$F[2], c(tests$Df[2], tests$Res.Df[2]))
})

outliers <- function(fit, cutoff) {
  test <- outlierTest(scaled(fit), cutoff = cutoff, n.max = Inf)
  cbind(rstudent = test$rstudent, "unadjusted p-value" = test$p, "Bonferroni p" = pmin(test$bonf.p, 1, na.rm = TRUE))
}

# The best power of |y|, its interval, the tests of 0 and 1, and the log-likelihood at 1/2, by refitting.
# With a constant, the response is measured in units that keep the digits of its powers.
box_cox <- function(fit, level) with(parts(fit), {
  if (any(y == 0)) return(NA_real_)
  unit <- if (has_constant) exp(mean(log(abs(y)))) else 1
  logs <- log(abs(y) / unit)
  refit <- function(power) {
    z <- if (power == 0) logs else expm1(power * logs) / power
    structure(lm.wfit(X, z - offset / unit^power, root^2), class = "lm")
  }
  at <- function(power) c(logLik(refit(power))) + (power - 1) * sum(logs) - length(y) * log(unit)
  grid <- seq(-10, 10, 0.5)
  heights <- sapply(grid, at)
  peak <- which.max(heights)
  if (peak %in% c(1, length(grid))) return(NA_real_)
  near <- optimize(at, grid[peak + c(-1, 1)], maximum = TRUE, tol = 1e-10)$maximum
  best <- optimize(function(step) at(near + step), c(-1e-6, 1e-6), maximum = TRUE, tol = 1e-15)
  best$maximum <- near + best$maximum
  least <- best$objective - qchisq(level, 1) / 2
  end <- function(outside) {
    if (is.na(outside)) NA else uniroot(function(x) at(x) - least, c(best$maximum, outside), tol = 1e-15)$root
  }
  low <- end(rev(grid[heights < least & grid < best$maximum])[1])
  high <- end(grid[heights < least & grid > best$maximum][1])
  for (each in lapply(na.omit(c(best$maximum, low, high)), refit)) {
    if (sd(each$residuals) < 1e-6 * max(abs(each$fitted.values))) stop("a power is fitted too closely")
  }
  c(best$maximum, low, high, 2 * (best$objective - c(at(0), at(1))), at(0.5))
})

respond <- function(request) {
  data <- as.data.frame(lapply(request$table, as_column), check.names = FALSE)
  rownames(data) <- unlist(request$labels)
  assign("data", data, globalenv())
  options(contrasts = c("contr.treatment", "contr.poly"))
  failed <- attempt({ eval(parse(text = request$fit), globalenv()); NULL })
  if (!is.null(failed)) return(list(fit = failed))
  if (keeps_noise(fit)) return(list(fit = list(noise = TRUE)))
  lapply(request$questions, function(question) {
    answer <- attempt(describe(eval(parse(text = question$code), globalenv()), question$printed, question$digits))
    Filter(Negate(is.null), answer)
  })
}

paths <- commandArgs(trailingOnly = TRUE)
answers <- sapply(readLines(paths[1]), function(line) {
  toJSON(respond(fromJSON(line, simplifyVector = FALSE)), auto_unbox = TRUE)
})
writeLines(answers, paths[2])
