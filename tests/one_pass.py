"""A one-pass family, outside the package: it scores each group of rows, and then counts it."""

import json
from collections import Counter

import numpy as np
from bigram import BigramConfig, BigramFamily, BigramScorer, steps

from textmi.models.family import Fitted, Halfway, HeldOutScores

MAX_CHARACTERS = 200


class OnePassFamily(BigramFamily):
    config_type = BigramConfig

    def __init__(self):
        self.plans, self.loads = [], 0

    def fit(self, plan, folder):
        self.plans.append(plan)
        if not plan.one_pass:
            return super().fit(plan, folder)
        profile, pairs = plan.splits["test"].profile, list(plan.splits["test"].examples())
        units = profile.groups.units[profile.usable]
        order = np.random.default_rng(plan.config.seed).permutation(np.unique(units))
        # Every word is counted once beforehand, so that the chances always sum to 1.
        counts = {"any": Counter({word for pair in pairs for word in ["", *pair.target.split()]})}
        scorer = BigramScorer(counts, plan.config.smoothing)
        real, mismatched, scored = [None] * len(pairs), {}, []
        for unit, next_unit in zip(order, np.roll(order, -1), strict=True):
            rows = [r for r in np.flatnonzero(units == unit) if len(pairs[r][1]) < MAX_CHARACTERS]
            other = int(np.argmax(units == next_unit))
            for row in rows:
                wrong = (pairs[other].source, pairs[row].target)
                real[row], wrong_bits = scorer.token_bits([pairs[row], wrong])
                scored.append(real[row].total_bits)
                if row % 3 == 0:
                    mismatched[other, row] = wrong_bits
            for row in rows:
                for word, contexts in steps(*pairs[row][:2]):
                    for context in contexts:
                        counts.setdefault(context, Counter())[word] += 1
        (folder / "counts.json").write_text(json.dumps(counts))
        half = len(scored) // 2
        halfway = Halfway(half, *np.mean(scored[:half], axis=0))
        held_out = HeldOutScores(
            real, list(mismatched.values()), list(mismatched), halfway, scorer.info
        )
        return Fitted([folder / "counts.json"], held_out=held_out)

    def load(self, folder, config, device):
        self.loads += 1
        return super().load(folder, config, device)


ONE_PASS = OnePassFamily()
