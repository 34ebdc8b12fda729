"""The controls for a model: by retraining on its own splits, or by scoring another corpus."""

from dataclasses import replace
from typing import Any

import numpy as np

from textmi.data.corpus import Corpus
from textmi.data.shuffling import shuffled
from textmi.data.splitting import shuffle_keys
from textmi.errors import Interrupted, TextmiError, option
from textmi.estimate.difference import summarise
from textmi.estimate.result import Estimate
from textmi.estimate.sanity import DOSE_PERCENTS, CurvePoint, Sanity, as_control, judge_dose
from textmi.estimate.unrelated import mismatched_scores
from textmi.io.files import write_json
from textmi.io.opening import SPLITS
from textmi.jobs.inputs import as_run, open_model, read_corpus
from textmi.jobs.options import SanityOptions
from textmi.jobs.score import measure
from textmi.models.family import Model, Plan, Prompted
from textmi.runs import folder as layout
from textmi.runs import staging
from textmi.runs.fitting import fit
from textmi.runs.folder import read_manifest
from textmi.runs.stored import StoredRun
from textmi.scorer import Scorer

CURVE_PERCENTS = (25, 50)
_IN_ORDER = (*SPLITS, "extra")


def sanity(options: SanityOptions) -> Sanity:
    model = open_model(options.model, options)
    if options.pairs is None:
        return check_by_retraining(as_run(model), dose=options.dose, curve=options.curve)
    if options.dose or options.curve:
        raise TextmiError(
            f"{option('dose' if options.dose else 'curve')} retrains on the run's own splits, so "
            f"drop {option('pairs')}."
        )
    return check_on_corpus(model, read_corpus(options.pairs, model, options))


def check_on_corpus(model: Model, corpus: Corpus) -> Sanity:
    control = None
    if isinstance(model, Prompted):  # it learns from the corpus itself, so needs no training
        control = as_control(measure(model.for_control(), shuffled(corpus, seed=1)).estimate)
    real = measure(model, corpus)
    return Sanity(real.estimate, control, _mismatched(real.scorer, real.corpus))


def check_by_retraining(run: StoredRun, *, dose: bool = False, curve: bool = False) -> Sanity:
    """Stores the result in the run."""
    if curve and run.manifest.folds:
        raise TextmiError(f"{option('curve')} needs a run with one training split, not folds.")
    with staging.locked(run.folder):
        plan, real = _stored_plan(run), run.estimate
        try:
            by_percent = {
                percent: real if percent == 100 else _control(run, plan, percent)
                for percent in (DOSE_PERCENTS if dose else (0,))
            }
            # A curve that was stored stays, since it took two trainings.
            stored = run.sanity
            points = _curve(run, plan) if curve else stored.curve if stored else ()
        except Interrupted as stop:
            raise Interrupted(f"{stop} The same command continues from there.") from None
        result = Sanity(
            real,
            by_percent[0],
            _mismatched(*run.scorer_for(plan.splits["test"])),
            tuple(judge_dose(p / 100, e, real) for p, e in by_percent.items() if dose),
            points,
        )
        write_json(run.folder / layout.SANITY, result.to_dict())
    return result


def _stored_plan(run: StoredRun) -> Plan[Any]:
    splits: dict[str, Corpus] = {
        name: run.split(name) for name in _IN_ORDER if name in run.manifest.data
    }
    plan = Plan(splits, run.config, run.device, control_of=run.folder, folds=run.manifest.folds)
    with layout.reading(run.folder / layout.SPLITS):
        if plan.fingerprints != run.manifest.data:
            raise ValueError("its pairs are not those that the run was trained on")
    return plan


def _mismatched(scorer: Scorer, corpus: Corpus) -> Estimate:
    return as_control(summarise(mismatched_scores(scorer, corpus), scorer.info))


def _control(run: StoredRun, real: Plan[Any], intact_percent: int) -> Estimate:
    splits = {
        name: shuffled(corpus, real.config.split_seed + number, intact_percent / 100)
        for number, (name, corpus) in enumerate(real.splits.items())
        if name != "extra"
    }
    splits = {**real.splits, **splits}
    label = f"{intact_percent}% intact" if intact_percent else "shuffled control"
    return _retrained(run, f"intact-{intact_percent}", replace(real, splits=splits, label=label))


def _curve(run: StoredRun, real: Plan[Any]) -> tuple[CurvePoint, ...]:
    """Each sample holds the smaller ones, and learns a vocabulary of its own."""
    profile = real.splits["train"].profile
    keys = shuffle_keys(profile.groups.units, real.config.split_seed + 1)
    points = []
    for percent in CURVE_PERCENTS:
        rows = profile.usable & (
            keys <= np.percentile(keys[profile.usable], percent, method="lower")
        )
        splits = {**real.splits, "train": real.splits["train"].subset(rows)}
        plan = replace(real, splits=splits, label=f"{percent}% of the pairs", control_of=None)
        points.append(CurvePoint(int(rows.sum()), _retrained(run, f"curve-{percent}", plan)))
    return (*points, CurvePoint(real.usable_pairs("train"), run.estimate))


def _retrained(run: StoredRun, name: str, plan: Plan[Any]) -> Estimate:
    """Trained once: afterwards only its estimate is kept."""
    work = run.folder / layout.CONTROLS / name
    kept = work.with_suffix(".json")
    if kept.exists():
        return layout.read_as(Estimate, kept)
    if (work / layout.MANIFEST).exists() and read_manifest(work).data != plan.fingerprints:
        staging.discard(work)  # it was begun on other pairs
    estimate = as_control(fit(work, plan))
    write_json(kept, estimate.to_dict())
    staging.discard(work)
    return estimate
