"""The estimate on a corpus, with each pair's bits."""

import re
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmi.display import Block, Grid, Shown, interval, printable
from textmi.errors import Notice, TextmiError, option
from textmi.estimate.bounds import BOUND_KEYS, Contrastive, theorem_5_1
from textmi.estimate.breakdown import estimates_by, label_rows
from textmi.estimate.difference import summarise_corpus
from textmi.estimate.result import Estimate, breakdown
from textmi.estimate.scores import (
    ScoredRows,
    marking_leaked,
    per_pair_batches,
)
from textmi.estimate.unrelated import NO_BITS, needs_mismatched
from textmi.estimate.words import WORD_COLUMNS, Gain, top_gains
from textmi.io.frames import FrameLabels, data_frame
from textmi.io.opening import open_reader
from textmi.io.writing import check_row_count
from textmi.jobs.inputs import reading_for
from textmi.jobs.options import ScoreOptions
from textmi.jobs.part_files import as_folder, check_folder
from textmi.jobs.row_files import ScoreFiles
from textmi.jobs.unfinished import WHOLE, Results, work_folder
from textmi.jobs.workers import open_workers
from textmi.models.family import Model
from textmi.models.scoring import contrastive_bound, mismatched_pmi_bits, score_batch
from textmi.runs.outputs import check_scores_output

if TYPE_CHECKING:
    import pandas


def score(model: Model, options: ScoreOptions, device: str | None = None) -> "Scores | Shard":
    """Scores every row, and sums up. `device` is the one that the user named, if any."""
    out, folder = None if options.out is None else Path(options.out), as_folder(options.out)
    if out is None and (need_a_file := options.non_default("resume", "shard", "with_columns")):
        raise TextmiError(
            f"{option(need_a_file[0])} needs a file for the scores. Name it with "
            f"{option('out', flag='--pairs')}."
        )
    shard, shards = _shard_numbers(options.shard or "1/1")
    reader = open_reader(options.pairs, reading_for(model, options), options.split)
    if folder:
        check_folder(folder, [*reader.paths, *model.files], options.overwrite, options.resume)
    elif out:
        check_scores_output(out, [*reader.paths, *model.files], options.overwrite)
    share = f"{shard}-of-{shards}" if options.shard else WHOLE
    with (
        work_folder(out, options.ray, share) as work,
        open_workers(options.ray, device, work) as workers,
    ):
        outputs = ScoreFiles(reader, out, folder, options.with_columns, workers)
        spool = workers.parse(reader)
        check_row_count([out] if out else [], len(spool))
        profiles = workers.map(spool.profiler(), [[piece] for piece in spool.pieces])
        scorer, corpus = model.scorer_for(spool.corpus(profiles))
        if options.contrastive and corpus.profile.given:
            raise TextmiError(
                f"With a third text, {option('contrastive')} would bound nothing. Drop it."
            )
        labels = label_rows(reader, str(options.by)) if options.by else None
        job = scorer.info.signature, options.words
        results = Results.open(work, spool, job, bool(options.resume or options.shard))
        function = partial(score_batch, scorer, words=options.words)
        count = results.fill(workers, function, slice(shard - 1, None, shards))
        if options.shard:
            return Shard(f"{shard}/{shards}", count, str(work))

        leaked = corpus.leaked
        # Where words go into a file, they stay out of memory.
        left_out = WORD_COLUMNS if out and options.words else ()
        batches = (batch.drop_columns(left_out) for batch in marking_leaked(results, leaked))
        rows = ScoredRows(pa.Table.from_batches(batches), corpus.profile)
        mismatched_bits = NO_BITS
        if labels or needs_mismatched(rows.counted.pmi_bits, scorer.info):
            mismatched_bits = mismatched_pmi_bits(scorer, corpus)
        scores = Scores(
            summarise_corpus(rows, corpus, scorer.info, mismatched_bits),
            top_words=top_gains(results, rows.is_counted) if options.words else None,
            by=estimates_by(labels, rows, scorer.info, mismatched_bits) if labels else None,
            contrastive=contrastive_bound(scorer, corpus, rows) if options.contrastive else None,
            _bounds=theorem_5_1(rows, scorer.info.max_sequence_bits) if options.bounds else {},
            _table=rows.table,
            _labels=FrameLabels.of(reader),
        )
        outputs.write(results, leaked)
    return scores


def _shard_numbers(shard: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", str(shard))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise TextmiError(
            f"{option('shard', shard)} is not a shard. The shards of four are 1/4 to 4/4."
        )
    return int(match[1]), int(match[2])


def _array(name: str) -> Any:
    return cached_property(lambda self: self._table[name].to_numpy().copy())


def _cells(name: str) -> Any:
    """None where it was not asked for."""
    return cached_property(
        lambda self: self._table[name].to_pylist() if name in self._table.column_names else None
    )


def _bound(name: str) -> Any:
    return property(lambda self: self._bounds.get(name))


@dataclass(frozen=True, repr=False)
class Scores(Shown):
    """The arrays have one entry for each input pair, in order, with NaN for a skipped one."""

    estimate: Estimate
    top_words: list[Gain] | None
    by: dict[str, Estimate] | None
    contrastive: Contrastive | None
    _bounds: dict[str, Any]
    _table: pa.Table
    _labels: FrameLabels

    h_x_bits, h_x_given_y_bits = _array("h_x_bits"), _array("h_x_given_y_bits")
    words, word_bits, word_h_x_bits, word_h_x_given_y_bits = map(_cells, WORD_COLUMNS)
    predicted = _cells("predicted")
    h_x_bound95_bits, h_x_given_y_bound95_bits, bounds_vacuous = map(_bound, BOUND_KEYS)

    @cached_property
    def pmi_bits(self) -> NDArray[np.float64]:
        return self.h_x_bits - self.h_x_given_y_bits

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self.estimate.warnings

    def to_dict(self) -> dict[str, Any]:
        result = self.estimate.to_dict() | self._bounds
        if self.contrastive:
            result["contrastive"] = dict(vars(self.contrastive))
        if self.top_words is not None:
            result["top_words"] = [gain._asdict() for gain in self.top_words]
        if self.by:
            result["by"] = {label: part.to_dict() for label, part in self.by.items()}
        return result

    def to_pandas(self) -> "pandas.DataFrame":
        """The columns of a per-pair file, on the input's own index."""
        table = pa.Table.from_batches(per_pair_batches(self._table.to_batches()))
        return data_frame(table, self._labels)

    def _blocks(self) -> list[Block]:
        lines = []
        if contrastive := self.contrastive:
            ceiling = f"of a possible {contrastive.ceiling_bits:.2f}"
            lines.append(("Contrastive bound", f"{contrastive.bound_bits:.2f} bits, {ceiling}"))
            lines.append(("Independence", f"p = {contrastive.p_value:.2g}"))
        if self._bounds:
            ends = self.h_x_bound95_bits, self.h_x_given_y_bound95_bits
            intervals = " and ".join(map(interval, ends))
            if self.bounds_vacuous:
                intervals += "; they overlap, so say nothing of the difference"
            lines.append(("Theorem 5.1", intervals))
        parts = self.estimate.grids()
        if self.by:
            parts.append(breakdown("Bits a pair", self.by))
        if gains := self.top_words:
            rows = [[printable(word), f"{uses:,}", f"{bits:.2f}"] for word, uses, bits in gains]
            parts.append(Grid(["Words that gain most", "Uses", "Bits a use"], rows))
        return [self.estimate.lines(lines), *parts]


@dataclass(frozen=True, repr=False)
class Shard(Shown):
    shard: str
    rows: int
    folder: str

    def _blocks(self) -> list[Block]:
        return [
            f"Shard {self.shard} scored {self.rows:,} rows into {self.folder}. When all have "
            "ended, run this command with --resume in place of --shard."
        ]
