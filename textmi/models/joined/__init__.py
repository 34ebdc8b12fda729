"""A pretrained model and models trained from scratch, joined at every token."""
