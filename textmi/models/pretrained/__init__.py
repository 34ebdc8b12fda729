"""Pretrained models from `transformers` in both roles: prompted, or fine-tuned."""
