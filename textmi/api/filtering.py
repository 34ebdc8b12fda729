"""Choosing the pairs to keep."""

from collections.abc import Sequence
from pathlib import Path
from typing import SupportsFloat, SupportsIndex, Unpack

from textmi.api.arguments import (
    PathLike,
    ReadKeywords,
    Settings,
    path_or_none,
    read_options,
    real_number,
    recipe_from,
    whole_number,
)
from textmi.api.models import Examples, ModelLike, as_model
from textmi.errors import TextmiError, option
from textmi.filtering.decision import PMI, RANKINGS, SCORE
from textmi.filtering.outcome import Filtered
from textmi.filtering.review import review
from textmi.filtering.signals.encoder import Encoder
from textmi.io.files import write_bytes
from textmi.io.kept_rows import as_paths
from textmi.io.lines import STANDARD_INPUT
from textmi.io.opening import HUB_PREFIX, PairsLike, open_reader, path_names
from textmi.models import family as seam
from textmi.presentation.filtering import render_review
from textmi.progress import is_lead_process
from textmi.training.devices import working_device
from textmi.workflows import crossfit
from textmi.workflows.filter import Outputs, Rule, filter_corpus
from textmi.workflows.filter_stream import FIRST_ROWS, filter_stream


def filter_pairs(
    pairs: PairsLike,
    *,
    model: ModelLike | None = None,
    out: PathLike | Sequence[PathLike] | None = None,
    removed: PathLike | Sequence[PathLike] | None = None,
    scores: PathLike | None = None,
    report: PathLike | None = None,
    add_score: bool = False,
    encoder: str | None = None,
    drop_copies: bool = False,
    keep_share: SupportsFloat | None = None,
    rank_by: str | None = None,
    min_bits: SupportsFloat | None = None,
    folds: SupportsIndex = crossfit.FOLDS,
    rounds: SupportsIndex = crossfit.ROUNDS,
    train_pairs: SupportsIndex | None = None,
    config: PathLike = crossfit.RECIPE,
    settings: Settings = None,
    epochs: SupportsIndex | None = None,
    seed: SupportsIndex | None = None,
    split: str | None = None,
    device: str | None = None,
    examples: Examples = None,
    template: str | None = None,
    **reading: Unpack[ReadKeywords],
) -> Filtered:
    """Which pairs to keep. With no `model` it trains on the corpus itself, in folds.

    With "-" for both `pairs` and `out`, it streams from standard input to standard output.
    """
    if reading.get("given_column") or reading.get("context"):
        raise TextmiError("A filter takes no third text. Choose rows by the scores of `score`.")
    streams = Path(STANDARD_INPUT) in as_paths(out)
    if streams and (
        model is None or path_names(pairs) != [STANDARD_INPUT] or len(as_paths(out)) > 1
    ):
        raise TextmiError(
            f"Only a stream goes to standard output: give - as {option('pairs')}, and a trained "
            f"{option('model')}. Otherwise name a file with {option('out')}."
        )
    if train_pairs is None:
        train_pairs = FIRST_ROWS if streams else crossfit.TRAIN_PAIRS
    rule = checked_rule(drop_copies, keep_share, rank_by, min_bits, encoder, train_pairs, device)
    outputs = Outputs(
        kept=[] if streams else as_paths(out),
        removed=as_paths(removed),
        add_score=add_score,
        scores=path_or_none(scores),
        report=path_or_none(report),
    )
    chosen: seam.Model | crossfit.CrossFitting
    if model is None:
        options = read_options(reading)
        settings = {"heldout_max_pairs": crossfit.HELDOUT_PAIRS, **(settings or {})}
        chosen = crossfit.CrossFitting(
            recipe=recipe_from(config, settings, epochs=epochs, seed=seed),
            device=working_device(device),
            folds=whole_number("folds", folds, 2, 20),
            rounds=whole_number("rounds", rounds, 1, 10),
            max_pairs=rule.sample_pairs,
        )
    elif (
        settings
        or config not in ("default", crossfit.RECIPE)
        or epochs is not None
        or seed is not None
    ):
        named = ", ".join(map(option, ("config", "settings", "epochs", "seed")))
        raise TextmiError(f"With {option('model')} nothing is trained, so drop {named}.")
    else:
        opened = as_model(model, device, examples, template)
        chosen, options = opened._model, opened._reading(reading)
        if streams:
            return filter_stream(options, chosen, rule, outputs)
    corpus = open_reader(pairs, options, split, usual_split="train")
    result = filter_corpus(corpus, chosen, rule, outputs)
    if outputs.report and is_lead_process():
        page = render_review(result, review(corpus, result._decision))
        write_bytes(outputs.report, page.encode(errors="replace"))
    return result


def checked_rule(
    drop_copies: bool,
    keep_share: SupportsFloat | None,
    rank_by: str | None,
    min_bits: SupportsFloat | None,
    encoder: str | None,
    train_pairs: SupportsIndex,
    device: str | None,
) -> Rule:
    if keep_share is not None and min_bits is not None:
        raise TextmiError(f"Give {option('keep_share')} or {option('min_bits')}, not both.")
    if rank_by not in (None, *RANKINGS):
        raise TextmiError(f"{option('rank_by')} is one of {', '.join(RANKINGS)}, not {rank_by!r}.")
    if rank_by and keep_share is None:
        raise TextmiError(f"{option('rank_by')} needs a share to keep. Add {option('keep_share')}.")
    ranking = rank_by or (SCORE if min_bits is None else PMI)
    if encoder is not None and ranking != SCORE:
        raise TextmiError(f"Here {ranking} alone decides, so drop {option('encoder')}.")
    if encoder is not None and not str(encoder).startswith(HUB_PREFIX):
        raise TextmiError(f"Write {option('encoder', f'{HUB_PREFIX}{encoder}')}.")
    name = encoder and encoder.removeprefix(HUB_PREFIX)
    return Rule(
        ranking=ranking,
        drop_copies=drop_copies,
        keep_share=None if keep_share is None else real_number("keep_share", keep_share, 0, 1),
        min_bits=None if min_bits is None else real_number("min_bits", min_bits, -1e9, 1e9),
        sample_pairs=whole_number("train_pairs", train_pairs, 100),
        encoder=None if name is None else Encoder.load(name, working_device(device)),
    )
