"""A whole family, outside the package: counts of which word follows which."""

import json
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from textmi.models.family import Fitted
from textmi.scorer import ScorerInfo, TokenBits
from textmi.training.config import Config


class BigramConfig(Config):
    smoothing: float = 0.1


def steps(source, target):
    """Each word, with the one before it for q(X), and the source's at its place for q(X|Y)."""
    words, sources = [*target.split(), ""], source.split()
    for place, word in enumerate(words):
        yield word, (f"after {words[place - 1]}", f"beside {''.join(sources[place : place + 1])}")


@dataclass
class BigramScorer:
    counts: dict
    smoothing: float
    info = ScorerInfo("tokens:words")

    def bits(self, word, context):
        seen, choices = self.counts.get(context, {}), len(self.counts["any"]) + 1
        total = sum(seen.values()) + self.smoothing * choices
        return -math.log2((seen.get(word, 0) + self.smoothing) / total)

    def token_bits(self, pairs):
        results = []
        for source, target, *_ in pairs:
            bits = [[self.bits(word, c) for c in both] for word, both in steps(source, target)]
            ends = np.cumsum([len(word) + 1 for word in [*target.split(), ""]]) - 1
            results.append(TokenBits(*np.transpose(bits), ends.clip(max=len(target))))
        return results


class BigramFamily:
    config_type = BigramConfig

    def fit(self, plan, folder):
        counts = {}
        for source, target, *_ in plan.splits["train"].examples():
            for word, contexts in steps(source, target):
                for context in (*contexts, "any"):
                    counts.setdefault(context, Counter())[word] += 1
        (folder / "counts.json").write_text(json.dumps(counts))
        return Fitted([folder / "counts.json"])

    def load(self, folder, config, device):
        return BigramScorer(json.loads((folder / "counts.json").read_text()), config.smoothing)


BIGRAM = BigramFamily()
