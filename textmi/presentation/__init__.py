"""Results for a terminal, a notebook, a paper or a browser."""
