"""The small network that turns evidence into chances, and its fitting."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from textmi.models.seq2seq.copy_evidence import OWN_FEATURES, SOURCE_FEATURES, Evidence, Texts

HIDDEN_UNITS = 16
EVIDENCE_CELLS = 1 << 17
"""Steps times positions that are weighed at once, so that the work stays in a processor's cache."""
LOG_Q_SCALE = 0.2
"""Brings log-probabilities to the size of the other features."""
FIRST_ADDED_NATS, MAX_NATS, MIN_SCALE_NATS = -12.0, 30.0, -6.0
UPDATES, CHECK_EVERY_UPDATES, BATCH_STEPS = 600, 50, 256
BATCHES_AN_UPDATE = 2
MAX_PASSES = 40
LEARNING_RATE, WEIGHT_DECAY = 0.02, 0.02


class CopyHead(nn.Module):
    """A token that is present gets the weight q e^a + e^b, and any other keeps its q.

    a and b come from the evidence. Dividing by the sum of all weights makes them chances again.
    """

    def __init__(self, reads_source: bool, vocabulary: int) -> None:
        super().__init__()
        by_candidate, by_step = (
            own + reads_source * other
            for own, other in zip(OWN_FEATURES, SOURCE_FEATURES, strict=True)
        )
        self.from_candidate = nn.Linear(by_candidate + 2, HIDDEN_UNITS)
        self.from_step = nn.Linear(by_step, HIDDEN_UNITS, bias=False)
        self.out = nn.Linear(HIDDEN_UNITS, 2)
        self.out.weight.data.zero_()
        self.out.bias.data = torch.tensor([0.0, FIRST_ADDED_NATS])
        self.log_frequencies: Tensor
        self.register_buffer("log_frequencies", torch.zeros(vocabulary))

    def features(self, evidence: Evidence, log_q: Tensor, candidates: Tensor) -> Tensor:
        """(B, T, C, features), given the network's `log_q` (B, T, C) of `candidates` (B, C)."""
        frequency = self.log_frequencies[candidates][:, None].expand_as(log_q)
        of_token = torch.stack([log_q, frequency], -1) * LOG_Q_SCALE + 1
        return torch.cat([evidence.by_candidate, of_token], -1)

    def forward(
        self, features: Tensor, by_step: Tensor, present: Tensor, log_q: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The log-weights of the candidates (..., C), and the log of all weights' sum (..., 1)."""
        hidden = self.from_candidate(features) + self.from_step(by_step)[..., None, :]
        scale, added = self.out(hidden.relu()).clamp(max=MAX_NATS).unbind(-1)
        raised = torch.logaddexp(log_q + scale.clamp(min=MIN_SCALE_NATS), added)
        others = (1 - (log_q.exp() * present).sum(-1, keepdim=True)).clamp(min=1e-9)
        total = (raised.exp() * present).sum(-1, keepdim=True) + others
        return raised.where(present, log_q), total.log()

    def nats(self, texts: Texts, log_q: Tensor) -> Tensor:
        """Of the targets (B, T), given the network's `log_q` of the candidates (B, T, C)."""
        parts = []
        for _, (*inputs, answers) in self._steps(texts, log_q):
            weights, total = self(*inputs)
            parts.append((total - weights.gather(2, answers))[..., 0])
        return torch.cat(parts, 1)

    def lessons(self, texts: Texts, log_q: Tensor) -> Iterator["Lessons"]:
        """What it has to learn from those targets, on the CPU."""
        for real, part in self._steps(texts, log_q):
            features, *rest = (values[real].cpu() for values in part)
            yield Lessons(features.half(), *rest)

    def _steps(self, texts: Texts, all_log_q: Tensor) -> Iterator[tuple[Tensor, "Lessons"]]:
        """A few steps at a time: which are not padding (B, T), and the inputs for all."""
        positions = texts.target.real.numel() + (texts.source.real.numel() if texts.source else 0)
        stride = max(1, EVIDENCE_CELLS // positions)
        for start in range(0, all_log_q.shape[1], stride):
            steps = slice(start, start + stride)
            evidence, log_q = texts.evidence(steps), all_log_q[:, steps]
            features = self.features(evidence, log_q, texts.candidates)
            answers = texts.target.slots[:, steps, None]
            part = Lessons(features, evidence.by_step, evidence.present, log_q, answers)
            yield texts.target.real[:, steps], part


class Lessons(NamedTuple):
    """N steps of held-out targets, with C candidates each."""

    features: Tensor  # (N, C, features), in half precision
    by_step: Tensor  # (N, features)
    present: Tensor  # (N, C)
    log_q: Tensor  # (N, C)
    answers: Tensor  # (N, 1): the candidate that came

    def nats(self, head: CopyHead, rows: Tensor) -> Tensor:
        features, *rest, answers = (part[rows] for part in self)
        weights, total = head(features.float(), *rest)
        return (total - weights.gather(1, answers)).sum()


def fit_head(head: CopyHead, batches: list[Lessons], checks: list[Lessons], seed: int) -> float:
    """Ends at the weights that are best on `checks`, so that little data teaches it little.

    Returns the nats of all those targets.
    """
    generator = torch.Generator().manual_seed(seed)
    decayed = [weight for weight in head.parameters() if weight.dim() > 1]
    plain = [weight for weight in head.parameters() if weight.dim() == 1]
    groups: list[dict[str, Any]] = [
        {"params": decayed, "weight_decay": WEIGHT_DECAY},
        {"params": plain},
    ]
    optimiser = torch.optim.AdamW(groups, LEARNING_RATE, (0.9, 0.98), weight_decay=0)
    sizes = torch.tensor([float(len(batch.answers)) for batch in batches])
    best = (_checked_nats(head, checks), copy.deepcopy(head.state_dict()))
    updates = min(UPDATES, MAX_PASSES * int(sizes.sum()) // BATCH_STEPS) if checks else 0
    for step in range(updates):
        optimiser.zero_grad()
        # Batches hold pairs of like length, so each update draws on several.
        for place in torch.multinomial(
            sizes, BATCHES_AN_UPDATE, True, generator=generator
        ).tolist():
            rows = torch.randint(
                int(sizes[place]), (BATCH_STEPS // BATCHES_AN_UPDATE,), generator=generator
            )
            (batches[place].nats(head, rows) / BATCH_STEPS).backward()
        for group in optimiser.param_groups:
            group["lr"] = LEARNING_RATE * min(1, 2 * (1 - step / updates))
        optimiser.step()
        if (updates - 1 - step) % CHECK_EVERY_UPDATES == 0 and (
            nats := _checked_nats(head, checks)
        ) < best[0]:
            best = (nats, copy.deepcopy(head.state_dict()))
    head.load_state_dict(best[1])
    return best[0] + _checked_nats(head, batches)


@torch.no_grad()
def _checked_nats(head: CopyHead, checks: list[Lessons]) -> float:
    return sum(float(part.nats(head, torch.arange(len(part.answers)))) for part in checks)
