"""Generators of text pairs whose PMI is known exactly. Each is also a scorer."""
