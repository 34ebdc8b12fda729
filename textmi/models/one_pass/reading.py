"""The pretrained model's part of a training: which passes it makes, and what they leave."""

import shutil
from collections import ChainMap
from collections.abc import Iterable, Sequence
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
    rounds = _within_budget(plan, corpus, schedule, extra, _budgeted_roles(plan, roles))
    passes = {
        role: _passes_of(role, corpus, extra, mismatched if role == CONDITIONAL else [], rounds)
        for role in roles
    }

    # q(X)'s passes are kept in the run, and the control finds them finished.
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

    def forecasts_of(role: str, numbers: Iterable[int]) -> Forecasts:
        by_item = ChainMap(*(readers[each.name].forecasts for each in passes[role]))
        return Forecasts.joined([by_item[number] for number in numbers]).on_host()

    rows = np.sort(np.concatenate([each.scored for each in rounds]))
    with_other_sources = None
    if mismatched and CONDITIONAL in roles:
        item_count = len(passes[CONDITIONAL][0].items)
        numbers = range(item_count - len(mismatched), item_count)
        with_other_sources = forecasts_of(CONDITIONAL, numbers)
    main_readers = {role: readers[passes[role][0].name] for role in roles}
    return Reading(
        rows,
        {role: forecasts_of(role, rows.tolist()) for role in roles},
        with_other_sources,
        {role: reader.weights for role, reader in main_readers.items()},
        main_readers[roles[0]].learned_pairs,
        0 if plan.control_of else resumed_from_step,
    )


def _budgeted_roles(plan: Plan[OnePassConfig], roles: Sequence[str]) -> Sequence[str]:
    """A control divides its budget as the real run did, so that q(X)'s pass is the same."""
    if plan.control_of and (plan.control_of / MODEL).exists():
        return read_stored(plan.control_of).tuned_roles or roles
    return roles


def _passes_of(
    role: str,
    corpus: Encoded,
    extra: Encoded | None,
    mismatched: Sequence[tuple[int, Item]],
    rounds: list[Round],
) -> list[Pass]:
    """Return the role's main pass, and then any short one that scores the first rows in its place.

    Their items are the corpus's rows, then the extra targets, and then the mismatched pairs.
    """
    items = corpus.items[role] + (extra.items[role] if extra else [])
    first_mismatched, mismatched_rows = len(items), [row for row, _ in mismatched]
    items += [item for _, item in mismatched]
    by_pass = [rounds]
    if opening := opening_again(rounds):
        first_rows = opening[-1].scored
        main = [each._replace(scored=np.setdiff1d(each.scored, first_rows)) for each in rounds]
        by_pass = [main, opening]
    return [
        _named(role, items, _also_scoring(its_rounds, mismatched_rows, first_mismatched))
        for its_rounds in by_pass
    ]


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
