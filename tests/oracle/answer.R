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
