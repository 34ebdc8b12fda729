"""Telling a noisy corpus's good pairs from its bad ones. Start at `fitted.py`, then `learning.py`."""
