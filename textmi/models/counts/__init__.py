"""A model of counts: n-grams, a word aligner and copying, weighed by one small head."""
