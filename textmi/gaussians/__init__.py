"""The paper's Table 1: eight estimators on correlated Gaussians. Nothing here touches text."""

ESTIMATORS = ("dv", "mine", "nwj", "nwj-js", "cpc", "cpc-nwj", "doe-gaussian", "doe-logistic")
PAPER_RHOS = (0.25, 0.5, 0.9)
