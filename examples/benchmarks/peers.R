# R's side of the benchmarks. Usage: Rscript peers.R TOOL FOLDER FORMULA [ARGUMENTS]
# Prints one line of JSON, which is null where the tool is not installed.

arguments <- commandArgs(trailingOnly = TRUE)
tool <- arguments[1]
package <- if (tool == "feglm") "fixest" else tool
if (package %in% c("fixest", "biglm") && !requireNamespace(package, quietly = TRUE)) {
  cat("null\n")
  quit()
}

read_columns <- function(folder) {
  layout <- strsplit(readLines(file.path(folder, "layout.txt")), "\t")
  columns <- lapply(seq_along(layout), function(j) {
    path <- file.path(folder, paste0(j - 1, ".bin"))
    values <- readBin(path, "double", file.size(path) / 8)
    levels <- layout[[j]][-1]
    if (length(levels)) factor(levels[values], levels) else values
  })
  as.data.frame(setNames(columns, sapply(layout, `[`, 1)))
}

status <- function(field) {
  if (!file.exists("/proc/self/status")) return(NaN)
  1024 * as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE)))
}

seconds <- function(work) {
  start <- Sys.time()
  work()
  as.numeric(Sys.time() - start, units = "secs")
}

measure <- function(work, least) {
  invisible(gc())
  if (file.exists("/proc/self/clear_refs")) cat("5", file = "/proc/self/clear_refs")
  before <- status("VmRSS")
  first <- seconds(work)
  memory <- status("VmHWM") - before
  times <- c()
  while (length(times) < least || (least > 0 && sum(times) < 2 && length(times) < 2000)) times <- c(times, seconds(work))
  typical <- if (least) median(times) else first
  cat(sprintf('{"first": %g, "median": %g, "memory": %g, "slope": %s}\n', first, typical, memory, slope))
}

slope <- "null"  # A tool may report its first slope, to show that it fitted the same model.
data <- read_columns(arguments[2])
formula <- as.formula(arguments[3])
several <- grepl("^(cbind|c)\\(", arguments[3])

if (tool == "lm") {
  measure(function() {
    fit <- lm(formula, data)
    list(coef(fit), if (several) sqrt(colSums(fit$residuals^2) / fit$df.residual) else vcov(fit))
  }, least = 3)
} else if (tool == "fixest") {
  fixest::setFixest_nthreads(parallel::detectCores())
  measure(function() {
    fit <- fixest::feols(formula, data, vcov = "iid", notes = FALSE)
    list(coef(fit), if (several) sapply(as.list(fit), sigma) else vcov(fit))
  }, least = 3)
} else if (tool == "glm") {
  measure(function() {
    fit <- glm(formula, arguments[4], data)
    slope <<- coef(fit)[[2]]
    vcov(fit)
  }, least = as.numeric(nrow(data) < 1e5))  # A large fit is slow, so it is timed once.
} else if (tool == "feglm") {
  fixest::setFixest_nthreads(as.integer(arguments[5]))
  for (name in intersect(c("id", "year"), names(data))) data[[name]] <- as.integer(data[[name]])
  measure(function() {
    fit <- if (arguments[4] == "poisson") {
      fixest::fepois(formula, data, vcov = "iid", notes = FALSE)
    } else {
      fixest::feglm(formula, data, arguments[4], vcov = "iid", notes = FALSE)
    }
    slope <<- coef(fit)[["x1"]]
    vcov(fit)
  }, least = 1)
} else if (tool == "responses") {
  cells <- nrow(data) * as.numeric(arguments[4])
  data$Y <- matrix(readBin(file.path(arguments[2], "Y.bin"), "double", cells), nrow(data))
  measure(function() {
    fit <- lm(formula, data)
    list(coef(fit), sqrt(colSums(fit$residuals^2) / fit$df.residual))
  }, least = 3)
} else if (tool == "biglm") {
  chunks <- split(data, ceiling(seq_len(nrow(data)) / as.numeric(arguments[4])))
  measure(function() {
    fit <- biglm::biglm(formula, chunks[[1]])
    for (chunk in chunks[-1]) fit <- update(fit, chunk)
    list(coef(fit), vcov(fit))
  }, least = 3)
} else if (tool == "aov") {
  measure(function() summary(aov(formula, data)), least = 1)
} else if (tool == "local") {
  points <- data[1 + as.numeric(strsplit(arguments[4], ",")[[1]]), ]
  measure(function() {
    sapply(seq_len(nrow(points)), function(i) {
      data$w <- exp(-((data$tod - points$tod[i])^2 + (data$toy - points$toy[i])^2 / 0.01) / 2)
      predict(lm(formula, data, weights = w), points[i, ])
    })
  }, least = 0)
}
