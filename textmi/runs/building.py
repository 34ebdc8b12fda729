"""One training in one folder: tokenise, fit, score. Called again, it picks up where it stopped."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from textmi.config import Config
from textmi.corpus.rows import Corpus
from textmi.corpus.survey import count_skips, survey
from textmi.devices import process_rank, wait_for_processes
from textmi.errors import TextmiError
from textmi.estimate import cautions
from textmi.estimate.result import Estimate, read_estimate
from textmi.estimate.scores import score_corpus
from textmi.estimate.summary import summarise
from textmi.files import read_json, write_json
from textmi.model.ranks import across_ranks
from textmi.notice import Notice
from textmi.runs import manifest as layout
from textmi.runs.opening import open_scorer, scoring_files, settings_hash
from textmi.runs.staging import CHECKPOINT
from textmi.tokens.store import StoredSplit, write_split
from textmi.tokens.tokeniser import Tokeniser
from textmi.training.learner import MARGINAL, ROLES
from textmi.training.loop import Fitted, Trainer
from textmi.training.state import History, save_tensors

SMALL_TRAINING_PAIRS = 1000
STILL_FALLING_SHARE = 0.02


@dataclass(frozen=True)
class Job:
    splits: Mapping[str, Corpus]
    """`train`, `valid` and `test`."""
    config: Config
    device: torch.device
    label: str = "training"
    tokeniser: Tokeniser | None = None
    """Learned from the training split if None."""

    @property
    def fingerprints(self) -> dict[str, str]:
        return {name: survey(corpus).fingerprint for name, corpus in self.splits.items()}


def check_same_job(folder: Path, job: Job) -> None:
    stored_data = layout.read_manifest(folder).data
    stored, wanted = layout.read_config(folder).modelling_choices(), job.config.modelling_choices()
    changes = [
        f"{k} was {stored[k]!r} and is now {wanted[k]!r}" for k in wanted if stored[k] != wanted[k]
    ]
    if data := [name for name, mark in job.fingerprints.items() if stored_data.get(name) != mark]:
        changes.append(f"the data has changed ({', '.join(data)})")
    if changes:
        raise TextmiError(
            f"Cannot resume {folder}: {'; '.join(changes)}. Restore that, or start again with "
            "--overwrite or another --out."
        )


def read_result(folder: Path) -> Estimate:
    with layout.reading(folder / layout.RESULT) as path:
        return read_estimate(read_json(path))


def build(folder: Path, job: Job) -> Estimate:
    """Returns the test split's estimate."""
    started, finished = ((folder / name).exists() for name in (layout.MANIFEST, layout.RESULT))
    if started:
        check_same_job(folder, job)
    wait_for_processes()
    if finished:
        return read_result(folder)
    lead = process_rank() == 0
    if lead:
        for left_by_a_kill in folder.rglob(".*tmp*"):
            left_by_a_kill.unlink()
        if not started:
            prepare(folder, job)
    wait_for_processes()
    train, valid, test = (
        StoredSplit(layout.split_path(folder, s)) for s in ("train", "valid", "test")
    )
    tokeniser = Tokeniser.load(folder, job.config.tokens)
    trainer = Trainer(train, valid, tokeniser, job.config, job.device)
    fitted = trainer.fit(folder / CHECKPOINT, job.label)
    if lead:
        _store_models(folder, job, fitted, valid)
    del trainer  # its optimisers hold several times the models' memory
    wait_for_processes()
    scorer = across_ranks(open_scorer(folder, job.device))
    notices = [notice for corpus in job.splits.values() for notice in corpus.notices]
    for split in (train, valid):
        skips, rows = count_skips(split.skip_codes), len(split.skip_codes)
        notices += cautions.about_skips(skips, rows, f"the pairs of {split.name}")
    elsewhere = count_skips(np.concatenate([train.skip_codes, valid.skip_codes]))
    scores = score_corpus(scorer, test)
    estimate = summarise(scores, scorer.background, notices, elsewhere)
    if lead:
        result = estimate.to_dict() | {"resumed_from_step": fitted.resumed_from_step}
        write_json(folder / layout.RESULT, result)
        (folder / CHECKPOINT).unlink()
    return estimate


def prepare(folder: Path, job: Job) -> None:
    """Tokenise every split. The manifest is written last, and marks this as done."""
    config = job.config
    layout.split_path(folder, "train").parent.mkdir(parents=True, exist_ok=True)
    tokeniser = job.tokeniser or Tokeniser.learn(job.splits["train"], config)
    tokeniser.save(folder)
    for name, corpus in job.splits.items():
        if not write_split(layout.split_path(folder, name), corpus, tokeniser, config.max_tokens):
            raise TextmiError(
                f"Every pair of {corpus.name} is over the limit of {config.max_tokens} tokens. "
                "Raise max_tokens with --set, or split the texts."
            )
    seen = np.sort(survey(job.splits["train"]).pair_hashes)
    save_tensors(folder / layout.SEEN, {"pair_hashes": torch.from_numpy(seen.view(np.int64))})
    layout.write_config(folder, config)
    layout.Manifest(data=job.fingerprints, settings_hash=settings_hash(config)).write(folder)


def _store_models(folder: Path, job: Job, fitted: Fitted, valid: StoredSplit) -> None:
    for role, weights in fitted.weights.items():
        save_tensors(layout.weights_path(folder, role), weights)
    write_json(folder / layout.HISTORY, fitted.history)
    manifest = layout.read_manifest(folder)
    mean_characters = survey(valid).target_characters[valid.skip_codes == 0].mean()
    best_bits = min(entry["valid_marginal_bits"] for entry in fitted.history)
    manifest.familiar_bits_per_character = best_bits / float(mean_characters)
    pairs = int(survey(job.splits["train"]).usable.sum())
    manifest.notices = list(about_training(fitted.history, pairs))
    manifest.sha256 = layout.checksums(scoring_files(folder, job.config))
    manifest.write(folder)


def about_training(history: History, pairs: int) -> Iterator[Notice]:
    if pairs < SMALL_TRAINING_PAIRS:
        yield Notice(
            "small_sample",
            f"The training sample is small ({pairs} pairs), so the models will miss most of the "
            "dependence. Use thousands of pairs, or score with a pretrained model (hf:NAME).",
        )
    losses = {role: [entry[f"valid_{role}_bits"] for entry in history] for role in ROLES}
    # A single epoch cannot show that it was enough.
    fall_bits = max(min(bits[:-1], default=math.inf) - bits[-1] for bits in losses.values())
    # Against H(X) for both roles: a large share of a small H(X|Y) hardly moves the estimate.
    if fall_bits > STILL_FALLING_SHARE * min(losses[MARGINAL]):
        yield Notice(
            "still_improving",
            "The validation loss was still falling in the last epoch, so longer training would "
            "change the figure. To see how much, train again with more --epochs.",
        )
