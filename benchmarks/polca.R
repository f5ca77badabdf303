# Arguments: a CSV file of items coded from 1, threads, starts, bootstrap draws, and the numbers of classes.
# With draws, what is timed is the bootstrap test between the first two models.
# The last line printed is the package, the seconds, and each log-likelihood.
# The one before it is the CPU seconds of the fits, and the log-likelihood of each start of the first model.
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
numbers <- as.integer(arguments[-1])
package <- Find(function(name) requireNamespace(name, quietly = TRUE), c("poLCAParallel", "poLCA"))
if (is.null(package)) {
  cat("none 0\n")
  quit()
}

items <- as.formula(sprintf("cbind(%s) ~ 1", paste(names(data), collapse = ", ")))
options <- list(nrep = numbers[2], maxiter = 5000, tol = 1e-7, na.rm = FALSE, verbose = FALSE, calc.se = FALSE)
if (package == "poLCAParallel") options <- c(options, calc.chisq = FALSE, n.thread = numbers[1])
fit <- function(classes) do.call(getExportedValue(package, "poLCA"), c(list(items, data, classes), options))

set.seed(0)
times <- system.time(fits <- lapply(numbers[-(1:3)], fit))
seconds <- times[["elapsed"]]
logliks <- sapply(fits, function(one) one$llik)
if (numbers[3] > 0) {
  seconds <- system.time(
    test <- poLCAParallel::blrt(fits[[1]], fits[[2]], numbers[3], numbers[1], numbers[2], 5000, 1e-7)
  )[["elapsed"]]
  logliks <- c(logliks, mean(test$bootstrap_log_ratio))
}
cat(times[["user.self"]] + times[["sys.self"]], sprintf("%.4f", fits[[1]]$attempts), "\n")
cat(paste0(package, "-", packageVersion(package)), seconds, sprintf("%.3f", logliks), "\n")
