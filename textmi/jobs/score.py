"""The estimate on a corpus, with each pair's bits."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from textmi.data.corpus import Corpus, as_batch
from textmi.data.groups import Rows
from textmi.data.sampling import sample_of_groups
from textmi.data.spool import Spool
from textmi.display import Block, Shown
from textmi.errors import TextmiError, option
from textmi.estimate.bounds import theorem_5_1
from textmi.estimate.breakdown import Labels, estimates_by, label_rows
from textmi.estimate.difference import summarise_corpus
from textmi.estimate.scores import ScoredRows, marking_leaked, tabulate_bits
from textmi.estimate.top_words import top_gains
from textmi.estimate.unrelated import NO_BITS, is_always_unsure, needs_mismatched
from textmi.estimate.words import WORD_COLUMNS
from textmi.io.frames import FrameLabels
from textmi.io.opening import open_reader
from textmi.io.rows import Row
from textmi.io.writing import check_row_count
from textmi.jobs.inputs import for_every_row, reading_for
from textmi.jobs.options import ScoreOptions
from textmi.jobs.part_files import as_folder, check_folder
from textmi.jobs.row_files import ScoreFiles
from textmi.jobs.scored import TEXT_COLUMNS, Scores
from textmi.jobs.stages import MISMATCHING, READING, scoring_stage, time_scoring
from textmi.jobs.unfinished import WHOLE, Results, work_folder
from textmi.jobs.workers import open_workers
from textmi.models.family import Model, Prompted
from textmi.models.scoring import (
    contrastive_bound,
    mismatched_pmi_bits,
    sample_for_ceiling,
    score_batch,
)
from textmi.progress import Stage, announce, begin_stage, plan_stages
from textmi.progress.status import rough_duration
from textmi.runs.outputs import check_scores_output
from textmi.scorer import Scorer

LONG_SECONDS = 120
SUGGESTED_SAMPLES = (1000, 200, 50)
_SUMMING = "summing up"


def score(model: Model, options: ScoreOptions, device: str | None = None) -> "Scores | Shard":
    """Scores every row, or a sample, and sums up. `device` is any that the user named."""
    _check(options)
    out, folder = None if options.out is None else Path(options.out), as_folder(options.out)
    shard, shards = _shard_numbers(options.shard or "1/1")
    begin_stage(READING)
    reader = open_reader(options.pairs, reading_for(model, options), options.split)
    if folder:
        check_folder(folder, [*reader.paths, *model.files], options.overwrite, options.resume)
    elif out:
        check_scores_output(out, [*reader.paths, *model.files], options.overwrite)
    labels = label_rows(reader, str(options.by), reader.name) if options.by else None
    share = f"{shard}-of-{shards}" if options.shard else WHOLE
    with (
        work_folder(out, options.ray, share) as work,
        open_workers(options.ray, device, work) as workers,
    ):
        outputs = ScoreFiles(reader, out, folder, options.with_columns, workers)
        whole_spool = workers.parse(reader)
        check_row_count([out] if out else [], len(whole_spool))
        begin_stage("finding copies and groups")
        pieces = [[piece] for piece in whole_spool.pieces]
        whole = whole_spool.corpus(workers.map(whole_spool.profiler(), pieces))
        if options.contrastive and whole.profile.given:
            raise TextmiError(
                f"With a third text, {option('contrastive')} would bound nothing. Drop it."
            )
        begin_stage("opening the model")
        scorer, whole = for_every_row(model, options.words).scorer_for(whole)
        sample = _sample(whole, options.sample)
        spool = whole_spool if sample is None else whole_spool.subset(sample)
        corpus = whole if sample is None else whole.subset(sample)

        job, own_pieces = (scorer.info.signature, options.words), slice(shard - 1, None, shards)
        results = Results.open(work, spool, job, bool(options.resume or options.shard))
        _foresee(model, scorer, corpus, results.rows_left(own_pieces), options)
        function = partial(score_batch, scorer, words=options.words)
        count = results.fill(workers, function, own_pieces, label="scoring")
        if options.shard:
            return Shard(f"{shard}/{shards}", count, str(work))

        sampled_labels = labels.select(sample) if labels and sample is not None else labels
        scores = _sum_up(scorer, corpus, results, sampled_labels, options)
        if sample is not None:
            results = _for_every_row(results, sample, whole_spool, scorer, options.words)
            table = _in_memory(results, whole, options)
            scores = replace(scores, sampled_from=whole.profile.usable_pairs, _table=table)
        outputs.write(results, whole.leaked)
        texts = None
        if options.words and not out:
            texts = pa.Table.from_batches(batch.select(TEXT_COLUMNS) for batch in whole.batches())
    return replace(scores, _labels=FrameLabels.of(reader), _by_labels=labels, _texts=texts)


def _check(options: ScoreOptions) -> None:
    need_a_file = options.non_default("resume", "shard", "with_columns")
    if options.out is None and need_a_file:
        raise TextmiError(
            f"{option(need_a_file[0])} needs a file for the scores. Name it with "
            f"{option('out', flag='--pairs')}."
        )
    if options.sample and options.shard:
        raise TextmiError(f"Give {option('sample')} or {option('shard')}, not both.")


def _sample(corpus: Corpus, rows: int | None) -> Rows | None:
    """Gives None if every pair is to be scored."""
    if rows is None:
        return None
    sample = sample_of_groups(corpus.profile, rows)
    return sample if sample.sum() < corpus.profile.usable_pairs else None


def _foresee(
    model: Model, scorer: Scorer, corpus: Corpus, rows_left: int, options: ScoreOptions
) -> None:
    """Plans the stages that are left, and prints what they will cost if that is much."""
    stages = [scoring_stage("scoring", rows_left)]
    is_unsure = is_always_unsure(scorer.info) or isinstance(model, Prompted)
    if (options.by or is_unsure) and not options.shard:
        stages.append(scoring_stage(MISMATCHING, int(sample_for_ceiling(scorer, corpus).sum())))
    begin_stage("timing a few pairs")
    # On a cluster, this process's pace says nothing, and it need not be able to load the model.
    seconds = time_scoring(scorer, corpus) if rows_left and not options.ray else None
    all_pairs = sum(stage.size for stage in stages)
    if seconds and (seconds := seconds * all_pairs / len(corpus)) >= LONG_SECONDS:
        cost = f"Scoring {rows_left:,} pairs will take about {rough_duration(seconds)} here."
        sample = next((size for size in SUGGESTED_SAMPLES if 4 * size <= len(corpus)), None)
        if sample and not (options.sample or options.shard):
            cost += f" For a quicker estimate from random rows, add {option('sample', sample)}."
        announce(cost)
    plan_stages(*stages, Stage(_SUMMING))


def _sum_up(
    scorer: Scorer, corpus: Corpus, results: Results, labels: Labels | None, options: ScoreOptions
) -> Scores:
    rows, info = ScoredRows(_in_memory(results, corpus, options), corpus.profile), scorer.info
    mismatched_bits = NO_BITS
    if labels or needs_mismatched(rows.counted.pmi_bits, info):
        mismatched_bits = mismatched_pmi_bits(scorer, corpus)
    begin_stage(_SUMMING)
    return Scores(
        estimate=summarise_corpus(rows, corpus, info, mismatched_bits),
        top_words=top_gains(results, rows) if options.words else None,
        by=estimates_by(labels, rows, info, mismatched_bits) if labels else None,
        contrastive=contrastive_bound(scorer, corpus, rows) if options.contrastive else None,
        _bounds=theorem_5_1(rows, info.max_sequence_bits) if options.bounds else {},
        _table=rows.table,
        _labels=FrameLabels(),
    )


def _in_memory(results: Results, corpus: Corpus, options: ScoreOptions) -> pa.Table:
    """Where words go into a file, they stay out of memory."""
    left_out = WORD_COLUMNS if options.out is not None and options.words else ()
    batches = marking_leaked(results, corpus.leaked)
    return pa.Table.from_batches(batch.drop_columns(left_out) for batch in batches)


def _for_every_row(
    sampled: Results, sample: Rows, spool: Spool, scorer: Scorer, words: bool
) -> Results:
    """Puts a sample's scores among blank ones for the corpus's other rows."""
    skipped_row = as_batch([Row("", "", line=0, skipped="not_sampled")])
    blank = tabulate_bits(skipped_row, [None], scorer.info, words)
    scores = pa.concat_batches([blank, *sampled])
    places = np.where(sample, np.cumsum(sample), 0)

    def pieces() -> Iterator[pa.RecordBatch]:
        for start, batch in zip(spool.starts, spool.batches(), strict=False):
            piece = scores.take(places[start : start + len(batch)])
            own_codes = batch["skip_code"].to_numpy()  # such as `empty`, which says more
            codes = np.where(own_codes, own_codes, piece["skip_code"].to_numpy())
            yield piece.set_column(
                piece.schema.get_field_index("skip_code"), "skip_code", pa.array(codes)
            )

    results = Results.open(sampled.folder.parent, spool, [sampled.folder.name], False)
    for number, piece in enumerate(pieces()):
        results.store(number, piece)
    return results


def _shard_numbers(shard: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", str(shard))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise TextmiError(
            f"{option('shard', shard)} is not a shard. The shards of four are 1/4 to 4/4."
        )
    return int(match[1]), int(match[2])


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
