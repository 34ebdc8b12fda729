"""Data whose mutual information is known: generators of text pairs, and the paper's Gaussians."""

ESTIMATORS = ("dv", "mine", "nwj", "nwj-js", "cpc", "cpc-nwj", "doe-gaussian", "doe-logistic")
PAPER_RHOS = (0.25, 0.5, 0.9)
