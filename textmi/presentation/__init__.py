"""Results for people: lines of text, tables and a report."""
