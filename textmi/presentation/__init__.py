"""Results for a terminal or a paper: lines of text and tables."""
