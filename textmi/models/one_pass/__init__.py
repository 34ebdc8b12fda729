"""The default for a small corpus: a pretrained model that reads each row once, and counts."""
