"""One module a job. Each takes opened corpora and models, and returns a typed result."""
