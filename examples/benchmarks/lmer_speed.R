# lme4's side of lmer_speed.py. Usage: Rscript lmer_speed.R FOLDER FORMULA
# Prints one line of JSON, which is null if lme4 is not installed.

arguments <- commandArgs(trailingOnly = TRUE)
if (!requireNamespace("lme4", quietly = TRUE)) {
  cat("null\n")
  quit()
}

names <- readLines(file.path(arguments[1], "layout.txt"))
paths <- setNames(file.path(arguments[1], paste0(seq_along(names) - 1, ".bin")), names)
data <- as.data.frame(lapply(paths, function(path) readBin(path, "double", file.size(path) / 8)))
for (name in intersect(names, c("Subject", "id", "s", "t", "school", "class"))) data[[name]] <- as.integer(data[[name]])

# Loading lme4's methods is not timed.
invisible(vcov(lme4::lmer(Reaction ~ Days + (Days | Subject), lme4::sleepstudy)))
times <- c()
while (length(times) < 50 && sum(times) < 3) {
  start <- Sys.time()
  fit <- lme4::lmer(as.formula(arguments[2]), data)
  covariance <- vcov(fit)
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
cat(sprintf('{"median": %g, "loglik": %.17g}\n', median(times), as.numeric(logLik(fit))))
