"""What the docs' figures are measured by. `python -m benchmarks` runs it all."""
