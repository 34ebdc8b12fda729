"""One module a job. Each takes its options, reads as its steps, and returns a typed result."""
