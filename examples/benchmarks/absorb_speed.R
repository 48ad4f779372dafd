# fixest's side of absorb_speed.py. Usage: Rscript absorb_speed.R FOLDER FORMULA THREADS
# Prints one line of JSON, which is null if fixest is not installed.

arguments <- commandArgs(trailingOnly = TRUE)
if (!requireNamespace("fixest", quietly = TRUE)) {
  cat("null\n")
  quit()
}
fixest::setFixest_nthreads(as.integer(arguments[3]))

names <- readLines(file.path(arguments[1], "layout.txt"))
paths <- setNames(file.path(arguments[1], paste0(seq_along(names) - 1, ".bin")), names)
data <- as.data.frame(lapply(paths, function(path) readBin(path, "double", file.size(path) / 8)))
for (name in c("id", "year", "firm")) data[[name]] <- as.integer(data[[name]])

times <- c()
while (length(times) < 6 && sum(times) < 5) {
  start <- Sys.time()
  fit <- fixest::feols(as.formula(arguments[2]), data, vcov = "iid", notes = FALSE)
  errors <- fixest::se(fit)
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
later <- if (length(times) > 1) times[-1] else times
cat(sprintf('{"median": %g, "slope": %.17g}\n', median(later), coef(fit)[[1]]))
