"""The optimiser and its learning rate."""

from collections.abc import Sequence
from itertools import accumulate

import torch

from textmi.training.config import TrainingConfig
from textmi.training.network import Trainable
from textmi.training.soap import Soap

BETAS = (0.9, 0.99)
WARMUP_STEPS = 40
DECAY_SHARE = 0.7
PLATEAU_DIVISOR = 4


def make_optimiser(network: Trainable, config: TrainingConfig) -> torch.optim.Optimizer:
    rate = config.learning_rate
    tables = network.token_tables()
    matrices = [p for p in network.parameters() if p.dim() > 1 and all(p is not t for t in tables)]
    decay, multiple = config.weight_decay, config.embedding_rate
    groups = [
        {"params": matrices, "weight_decay": decay, "multiple": 1.0, "rotate": True},
        {"params": tables, "weight_decay": decay / multiple, "multiple": multiple},
        {
            "params": [p for p in network.parameters() if p.dim() <= 1],
            "weight_decay": 0.0,
            "multiple": 1.0,
        },
    ]
    if config.optimiser == "soap":
        return Soap(groups, rate, BETAS)
    fused = network.device.type in ("cpu", "cuda") or None
    if config.optimiser == "adamw":
        return torch.optim.AdamW(groups, rate, BETAS, fused=fused)
    return torch.optim.SGD(groups, rate)


def learning_rate(
    config: TrainingConfig, step: int, total_steps: int, valid_bits: Sequence[float]
) -> float:
    """For `step`, from 0, after epochs with those validation losses. It has no other state."""
    if config.schedule == "plateau":
        stalls = sum(map(float.__ge__, valid_bits[1:], accumulate(valid_bits, min)))
        return config.learning_rate / PLATEAU_DIVISOR**stalls
    warmup = (step + 1) / min(WARMUP_STEPS, total_steps // 10 + 1)
    return config.learning_rate * min(1.0, warmup, (1 - step / total_steps) / DECAY_SHARE)
