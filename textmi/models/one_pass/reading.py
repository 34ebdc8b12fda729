"""The pretrained model's part of a training: which passes it makes, and what they leave."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

import numpy as np

from textmi.io.files import atomic_path
from textmi.models.counts.arrays import Ints
from textmi.models.family import KEPT_PASSES, SCRATCH, Plan
from textmi.models.one_pass.config import OnePassConfig
from textmi.models.one_pass.opinion import Forecasts
from textmi.models.one_pass.schedule import NO_ROWS, Round, Schedule, opening_again
from textmi.models.one_pass.stored import MODEL, read_stored
from textmi.models.one_pass.tokens import Encoded, Tokens
from textmi.models.one_pass.tuning import Pass, Reader, for_tuning, run_passes
from textmi.models.pretrained.packing import Item
from textmi.scorer import CONDITIONAL, MARGINAL
from textmi.training.tensors import Weights

MIN_TUNED_PAIRS = 20
_KEPT_IN = Path(KEPT_PASSES).parent


@dataclass(frozen=True)
class Reading:
    rows: Ints
    """Those that the model has scored, in ascending order."""
    forecasts: dict[str, Forecasts]
    """By role, for those rows."""
    mismatched: Forecasts | None
    """In q(X|Y), if it reads the sources."""
    weights: dict[str, Weights]
    learned_pairs: int
    resumed_from_step: int


def read_corpus(
    plan: Plan[OnePassConfig],
    folder: Path,
    tokens: Tokens,
    corpus: Encoded,
    schedule: Schedule,
    roles: Sequence[str],
    extra: Encoded | None,
    mismatched: Sequence[tuple[int, Item]],
) -> Reading:
    """Make a pass in each of `roles`. `mismatched` has the rows to score with other sources too."""
    base, config = tokens.base, plan.config
    assert base
    budgeted_roles = roles
    if plan.control_of and (plan.control_of / MODEL).exists():  # so that q(X)'s pass is the same
        budgeted_roles = read_stored(plan.control_of).tuned_roles or roles
    rounds = _within_budget(plan, corpus, schedule, extra, budgeted_roles)
    rows = np.sort(np.concatenate([each.scored for each in rounds]))
    opening = opening_again(rounds)
    if opening:  # so the main pass need not score them
        rounds = [
            each._replace(scored=np.setdiff1d(each.scored, opening[-1].scored)) for each in rounds
        ]
    passes: dict[str, list[Pass]] = {}
    for role in roles:
        items = corpus.items[role] + (extra.items[role] if extra else [])
        first_mismatched = len(items)
        also = mismatched if role == CONDITIONAL else []
        items += [item for _, item in also]
        passes[role] = [
            _named(role, items, _also_scoring(each, [row for row, _ in also], first_mismatched))
            for each in (rounds, opening)
            if each
        ]
    kept = [each.file_name for each in passes.get(MARGINAL, [])]
    if plan.control_of:
        _copy(kept, plan.control_of / _KEPT_IN, folder / SCRATCH)
    readers, resumed_from_step = run_passes(
        [each for role in roles for each in passes[role]],
        lambda: Reader(base, tokens.output_layer, config),
        base,
        folder / SCRATCH,
        config.checkpoint_seconds,
        plan.label,
    )
    if not plan.control_of:
        _copy(kept, folder / SCRATCH, folder / _KEPT_IN)
    by_row = {
        role: {n: f for each in passes[role] for n, f in readers[each.name].forecasts.items()}
        for role in roles
    }
    with_other_sources = None
    if mismatched and CONDITIONAL in roles:
        numbers = range(first_mismatched, first_mismatched + len(mismatched))
        with_other_sources = Forecasts.joined([by_row[CONDITIONAL][n] for n in numbers]).on_host()
    main = {role: readers[passes[role][0].name] for role in roles}
    return Reading(
        rows,
        {
            role: Forecasts.joined([by_row[role][row] for row in rows.tolist()]).on_host()
            for role in roles
        },
        with_other_sources,
        {role: reader.weights for role, reader in main.items()},
        main[roles[0]].learned_pairs,
        0 if plan.control_of else resumed_from_step,
    )


def _within_budget(
    plan: Plan[OnePassConfig],
    corpus: Encoded,
    schedule: Schedule,
    extra: Encoded | None,
    roles: Sequence[str],
) -> list[Round]:
    """Extra targets come first, and get what the pairs leave of `tuning_tokens`.

    Past that budget, rows are only scored, and not even that if there is a test split.
    """
    config, lengths = plan.config, corpus.pairs.targets.lengths
    tokens_a_pair = _tokens_a_pair(corpus, roles)
    affordable = max(MIN_TUNED_PAIRS, round(config.tuning_tokens / tokens_a_pair))
    order = schedule.order if plan.one_pass else schedule.varied(affordable)
    rounds = schedule.rounds(order, lengths, config.batch_pairs)
    learned_before = np.cumsum([0] + [len(each.learned) for each in rounds])
    rounds = [
        each if learned < affordable else each._replace(batches=[])
        for each, learned in zip(rounds, learned_before, strict=False)
    ]
    if extra is None:
        return rounds
    left_tokens = (affordable - learned_before[-1]) * tokens_a_pair
    count = int(np.clip(left_tokens / _tokens_a_pair(extra, roles), 0, len(extra.rows)))
    numbers = (
        len(corpus.rows) + np.random.default_rng(config.seed).permutation(len(extra.rows))[:count]
    )
    starts = range(0, count, config.batch_pairs)
    return [Round(NO_ROWS, [numbers[n : n + config.batch_pairs]]) for n in starts] + rounds


def _tokens_a_pair(encoded: Encoded, roles: Sequence[str]) -> float:
    items = (for_tuning(item) for role in roles for item in encoded.items[role])
    return sum(len(read) + len(target) for read, target in items) / len(encoded.rows)


def _also_scoring(rounds: Sequence[Round], rows: Sequence[int], first_number: int) -> list[Round]:
    """Have each of some further items scored in the same round as the row that it stands for."""
    return [
        each._replace(
            scored=np.append(each.scored, first_number + np.flatnonzero(np.isin(rows, each.scored)))
        )
        for each in rounds
    ]


def _named(role: str, items: Sequence[Item], rounds: Sequence[Round]) -> Pass:
    """Name a pass by all that it reads, so that a stored one is taken only for the same work."""
    work = [(each.scored.tolist(), [batch.tolist() for batch in each.batches]) for each in rounds]
    return Pass(
        f"{role}-{blake2b(repr((items, work)).encode(), digest_size=8).hexdigest()}", items, rounds
    )


def _copy(names: Sequence[str], origin: Path, destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for name in names:
        if (origin / name).exists():
            with atomic_path(destination / name) as scratch:
                shutil.copyfile(origin / name, scratch)
