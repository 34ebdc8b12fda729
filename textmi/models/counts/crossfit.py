"""Scoring every row of a corpus by counts and a head that owe nothing to it.

The rows are dealt into FOLDS. A fold is scored by the counts of all the others. Its head is fitted
on the other parts' rows, with evidence from counts that leave out both parts, so a row cannot reach
its own head through the counts that scored other rows.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeVar

import numpy as np
import torch

from textmi.data.groups import Rows, occurrences
from textmi.models.counts.arrays import Ints, Ragged
from textmi.models.counts.head import Evidence, Head, Judged, fit_head
from textmi.models.counts.model import Counts, Opinion
from textmi.models.counts.pairs import Pairs
from textmi.progress import progress_bar
from textmi.training.devices import side_by_side

FOLDS, PARTS = 20, 4
"""A part is several folds. Each fold's counts lack only a twentieth of the corpus."""
HEAD_STEPS = 20_000
"""A head learns little more from more."""
Opinions = Mapping[str, Opinion | None]
ByRole = dict[str, Evidence]
Work = TypeVar("Work")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Questions:
    """Pairs to score, each with its fold and a pretrained model's opinion in each role."""

    pairs: Pairs
    folds: Ints
    opinions: Opinions

    def select(self, rows: Ints) -> "Questions":
        steps = self.pairs.targets.entries_of(rows)
        opinions = {role: each and each.select(steps) for role, each in self.opinions.items()}
        return Questions(self.pairs.select(rows), self.folds[rows], opinions)

    def evidence(self, counts: Counts, rows: Ints) -> ByRole:
        chosen = self.select(rows)
        chunks = list(counts.evidence(chosen.pairs, chosen.opinions))
        return {role: Evidence.joined([chunk[role] for chunk in chunks]) for role in self.opinions}

    @property
    def teaches_heads(self) -> Rows:
        """Mark rows of about HEAD_STEPS steps in all, evenly spaced within each fold."""
        stride = math.ceil(len(self.pairs.targets.values) / HEAD_STEPS)
        return occurrences(self.folds.astype(np.uint64)) % stride == 0


@dataclass(frozen=True)
class Counted:
    """The rows that may be counted, each with its fold."""

    pairs: Pairs
    folds: Ints
    extra_targets: Ragged | None = None

    def select(self, rows: Rows) -> "Counted":
        return Counted(
            self.pairs.select(np.flatnonzero(rows)), self.folds[rows], self.extra_targets
        )

    def counts(self) -> Counts:
        return Counts.of(self.pairs, self.extra_targets)


def head_examples(counted: Counted, questions: Questions) -> list[ByRole]:
    """Return the evidence for some rows of each fold, from the other folds' counts."""

    def of_fold(fold: int) -> ByRole:
        rows = np.flatnonzero(questions.teaches_heads & (questions.folds == fold))
        return questions.evidence(counted.select(counted.folds != fold).counts(), rows)

    return _in_parallel("counting", of_fold, np.unique(questions.folds).tolist())


def judge_held_out(
    counted: Counted, asked: Sequence[Questions], heads: Mapping[int, Mapping[str, Head]]
) -> tuple[list[dict[str, Judged]], list[ByRole]]:
    """Judge each set of questions, a fold at a time, by its part's head and the others' counts.

    Return each role's judgement of every step of each set, and `head_examples` of the first set.
    """

    def of_fold(fold: int) -> tuple[list[dict[str, Judged]], ByRole]:
        counts, its_heads = counted.select(counted.folds != fold).counts(), heads[fold % PARTS]
        by_set: list[dict[str, Judged]] = []
        for questions in asked:
            rows = np.flatnonzero(questions.folds == fold)
            evidence = questions.evidence(counts, rows) if len(rows) else {}
            by_set.append({role: its_heads[role].judge(each) for role, each in evidence.items()})
            if questions is asked[0]:
                is_kept = questions.teaches_heads[rows].repeat(
                    questions.pairs.targets.lengths[rows]
                )
                steps = torch.from_numpy(np.flatnonzero(is_kept))
                examples = {role: each.select(steps) for role, each in evidence.items()}
        return by_set, examples

    by_fold = _in_parallel("counting", of_fold, np.unique(asked[0].folds).tolist())
    judged = [
        _in_order(questions, [by_set[number] for by_set, _ in by_fold if by_set[number]])
        for number, questions in enumerate(asked)
    ]
    return judged, [examples for _, examples in by_fold]


def _in_order(questions: Questions, by_fold: Sequence[Mapping[str, Judged]]) -> dict[str, Judged]:
    order = questions.pairs.targets.entries_of(questions.folds.argsort(kind="stable")).argsort()
    return {
        role: Judged._make(values[order] for values in Judged.joined([f[role] for f in by_fold]))
        for role in (questions.opinions if by_fold else ())
    }


def heads_by_part(counted: Counted, questions: Questions, seed: int) -> dict[int, dict[str, Head]]:
    """Return each part's head for each role."""
    parts = np.unique(questions.folds % PARTS).tolist()
    questions = questions.select(np.flatnonzero(questions.teaches_heads))

    def without(both: tuple[int, int]) -> list[tuple[int, ByRole]]:
        """Return for each of two parts the other's evidence, from counts that have neither."""
        counts = counted.select(~np.isin(counted.folds % PARTS, both)).counts()
        examples = []
        for part, other_part in (both, both[::-1]):
            rows = np.flatnonzero(questions.folds % PARTS == other_part)
            examples.append((part, questions.evidence(counts, rows)))
        return examples

    by_counts = _in_parallel("counting", without, list(combinations(parts, 2)))
    examples = [example for both in by_counts for example in both]
    by_part = [[evidence for p, evidence in examples if p == part] for part in parts]
    return dict(zip(parts, fit_heads(by_part, seed), strict=True))


def fit_heads(sets: Sequence[Sequence[ByRole]], seed: int) -> list[dict[str, Head]]:
    """Fit a head for each role on each set of evidence."""
    jobs = [(examples, role) for examples in sets for role in examples[0]]

    def fit(job: tuple[Sequence[ByRole], str]) -> Head:
        examples, role = job
        return fit_head(Evidence.joined([by_role[role] for by_role in examples]), seed)

    heads = iter(_in_parallel("weighing", fit, jobs))
    return [{role: next(heads) for role in examples[0]} for examples in sets]


def _in_parallel(label: str, work: Callable[[Work], Result], jobs: Sequence[Work]) -> list[Result]:
    with progress_bar(label, "folds", total=len(jobs)) as bar:

        def counted(job: Work) -> Result:
            result = work(job)
            bar.update()
            return result

        return side_by_side(counted, jobs, torch.device("cpu"))
