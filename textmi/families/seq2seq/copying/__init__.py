"""Copying: raising the chance of tokens that the source, or the target so far, holds."""
