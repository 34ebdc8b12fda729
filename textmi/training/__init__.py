"""Gradient descent for any network: the loop, schedules, optimisers and checkpoints."""
