"""Deciding which pairs of a noisy corpus to keep."""
