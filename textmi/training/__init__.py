"""Fitting q(X) and q(X|Y) to tokenised splits."""
