# Usage: Rscript glm_tables.R ../data/help_pages/glm_tables.json
# The tables to which the examples of R's stats and MASS packages fit glm and glm.nb. Their help pages give the sources.

library(MASS)
set.seed(1)
of_page <- function(topic, package) {
  code <- example(topic, package, character.only = TRUE, give.lines = TRUE)
  page <- new.env()
  for (step in parse(text = code)) {
    if (is.call(step) && identical(step[[1]], as.name("<-"))) try(eval(step, page), silent = TRUE)
  }
  page
}
columns <- function(topic, package, names) as.data.frame(mget(names, of_page(topic, package)))

tables <- list(
  dobson = columns("glm", "stats", c("counts", "outcome", "treatment")),
  clotting = of_page("glm", "stats")$clotting,
  anorexia = anorexia,
  gaps = of_page("expand.model.frame", "stats")$dd,
  random_counts = data.frame(x = x <- signif(rnorm(100), 5), y = rpois(100, exp(1 + x))),
  doses = columns("influence.measures", "stats", c("xi", "yi", "mi")),
  budworm = columns("predict.glm", "stats", c("ldose", "numdead", "sex")),
  pairs = with(of_page("simulate", "stats"), data.frame(x, yes = yb1[, 1], no = yb1[, 2])),
  outcomes = columns("simulate", "stats", c("x2", "yb2")),
  wave = columns("termplot", "stats", c("x", "y", "z")),
  esoph = esoph,
  insurance = Insurance,
  housing = housing,
  quine = quine,
  bacteria = bacteria[c("y", "trt", "week")],
  bwt = of_page("birthwt", "MASS")$bwt,
  eagles = eagles,
  epil = epil[c("y", "lbase", "trt", "lage", "V4")],
  epil3 = of_page("epil", "MASS")$epil3[c("y", "pred", "subject", "time")],
  lags = columns("glm.nb", "MASS", c("y", "lag1", "lag2", "lag3")),
  menarche = menarche,
  yeast = of_page("theta.md", "MASS")$yeast
)

describe <- function(column) {
  type <- if (is.factor(column)) class(column)[1] else if (is.logical(column)) "logical" else "number"
  Filter(length, list(values = as.vector(column), type = type, levels = levels(column)))
}
jsonlite::write_json(lapply(tables, lapply, describe), commandArgs(TRUE), auto_unbox = TRUE, digits = 10, na = "null")
