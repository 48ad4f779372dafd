# Usage: Rscript answer.R REQUESTS ANSWERS. Each is a file with a JSON object on each line.
# A request has a table, the code that fits a model to it, and the code of each question.

suppressMessages({
  library(jsonlite)
  library(splines)
  library(car)
  library(sandwich)
  library(emmeans)
})
invisible(icuSetCollate(locale = "en_US"))
options(width = 80, warn = -1, useFancyQuotes = TRUE)

as_column <- function(column) {
  values <- sapply(column$values, function(value) if (is.null(value)) NA else value)
  switch(column$type,
    number = as.numeric(values),
    integer = as.integer(values),
    logical = as.logical(values),
    text = as.character(values),
    factor(values, unlist(column$levels), ordered = column$type == "ordered")
  )
}

describe <- function(value, printed) {
  text <- if (printed) paste(capture.output(print(value)), collapse = "\n")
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
  if (!fit$rank) return(FALSE)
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

respond <- function(request) {
  data <- as.data.frame(lapply(request$table, as_column), check.names = FALSE)
  rownames(data) <- unlist(request$labels)
  assign("data", data, globalenv())
  options(contrasts = c("contr.treatment", "contr.poly"))
  failed <- attempt({ eval(parse(text = request$fit), globalenv()); NULL })
  if (!is.null(failed)) return(list(fit = failed))
  if (keeps_noise(fit)) return(list(fit = list(noise = TRUE)))
  lapply(request$questions, function(question) {
    Filter(Negate(is.null), attempt(describe(eval(parse(text = question$code), globalenv()), question$printed)))
  })
}

paths <- commandArgs(trailingOnly = TRUE)
answers <- sapply(readLines(paths[1]), function(line) {
  toJSON(respond(fromJSON(line, simplifyVector = FALSE)), auto_unbox = TRUE)
})
writeLines(answers, paths[2])
