"""Transfer functions with one output: regressors, whitening, the likelihood and the prediction errors."""
