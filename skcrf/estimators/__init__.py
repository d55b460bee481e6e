"""One file per estimator, beside the private parts that they share."""
