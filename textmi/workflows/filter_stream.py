"""Filtering rows as they come: the first teach the filter, and the rest need no waiting."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress, islice

from textmi.errors import TextmiError, option
from textmi.filtering.decision import Rating
from textmi.filtering.outcome import Filtered
from textmi.filtering.rating import joined
from textmi.io.live import LiveInput
from textmi.io.options import ReadOptions
from textmi.io.rows import Reader, Row, View, in_chunks
from textmi.io.writing import write_batches
from textmi.models.family import Model
from textmi.training.devices import process_count
from textmi.workflows.filter import Assessed, Outputs, Rule, assess

FIRST_ROWS = 10_000
"""How many rows of a stream are learned from, unless the user says."""


def learn_from_first(
    model: Model, base: Reader, rows: Iterator[Row], rule: Rule
) -> tuple[list[Row], Assessed]:
    """Takes those rows out of `rows`."""
    first = list(islice(rows, rule.sample_pairs))
    return first, assess(*model.scorer_for(View(base, lambda: first)), rule)


def filter_stream(options: ReadOptions, model: Model, rule: Rule, outputs: Outputs) -> Filtered:
    """From standard input to standard output. Its estimate is that of the first rows."""
    _check_can_stream(rule, outputs)
    live = LiveInput(options)
    outputs.check([*live.paths, *model.files])
    rows = live.rows()
    first, found = learn_from_first(model, live.corpus, rows, rule)
    ratings: list[Rating] = []

    def kept_lines(rated: Iterable[tuple[Sequence[Row], Rating]]) -> Iterator[str]:
        yield from (f"{line}\n" for line in live.header)
        for chunk, rating in rated:
            ratings.append(rating)
            yield from (f"{row.raw}\n" for row in compress(chunk, found.decide(rating).kept))
            sys.stdout.buffer.flush()

    later = ((chunk, found.rater.rate(chunk)[0]) for chunk in in_chunks(rows))
    with suppress(BrokenPipeError):  # its reader has all that it wants
        live.write_lines(kept_lines(chain([(first, found.rating)], later)), sys.stdout.buffer)
    whole = found._replace(rating=joined(ratings or [found.rating]))
    decision = whole.decide(whole.rating)
    if outputs.scores:
        write_batches(outputs.scores, decision.table.schema, decision.table.to_batches(4096))
    return whole.summarise(decision)


def _check_can_stream(rule: Rule, outputs: Outputs) -> None:
    needs_a_file = {
        "keep_share": rule.keep_share is not None,
        "removed": outputs.removed,
        "add_score": outputs.add_score,
        "report": outputs.report,
    }
    for name in compress(needs_a_file, needs_a_file.values()):
        raise TextmiError(
            f"A stream is read only once, so it takes no {option(name)}. Name a file with "
            f"{option('out')}, or get each row's score and reason with {option('scores')}."
        )
    if process_count() > 1:
        raise TextmiError(f"Several processes cannot share a stream. Give {option('out')} a file.")
