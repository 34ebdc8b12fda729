"""A pretrained causal language model in both roles, behind the seam."""
