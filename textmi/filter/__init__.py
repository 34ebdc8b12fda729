"""Telling a noisy corpus's good pairs from its bad ones. `fitted.py` is the place to start."""
