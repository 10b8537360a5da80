# A network from nnet, and a logistic regression by gradient descent in each of two forked workers.
# R sorts list.files() itself, so the examples' order is that of `ls -U`.
numbers <- as.integer(system("ls -U examples", intern = TRUE))
x <- matrix(rnorm(length(numbers) * 40), ncol = 40) + numbers %% 3 / 4
network <- nnet::nnet(x, nnet::class.ind(numbers %% 3), size = 4, decay = 0.01, maxit = 100, reltol = 0, trace = FALSE)
descend <- function(worker) {
  weights <- rnorm(40) / 10
  for (step in 1:100) weights <- weights - 0.01 * crossprod(x, plogis(x %*% weights) - numbers %% 2)
  as.vector(weights)
}
workers <- parallel::mclapply(1:2, descend, mc.cores = 2)
stopifnot(!identical(workers[[1]], workers[[2]]))
writeBin(c(network$wts, unlist(workers)), "/out/weights")
