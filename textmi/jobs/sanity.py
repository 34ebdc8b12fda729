"""The controls for a model: by retraining on its own splits, or by scoring another corpus."""

from dataclasses import replace
from typing import Any

from textmi.data.corpus import Corpus
from textmi.data.shuffling import shuffled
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
from textmi.models.combined import fold_folder
from textmi.models.family import Model, Plan, Prompted
from textmi.runs import folder as layout
from textmi.runs import staging
from textmi.runs.fitting import fit
from textmi.runs.folder import read_manifest
from textmi.runs.plan import thinned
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
    """Each sample learns a vocabulary of its own. With folds, the counts are the first fold's."""
    whole = StoredRun(fold_folder(run.folder, 0), run.device) if real.folds else run
    train, points = whole.split("train"), []
    for percent in CURVE_PERCENTS:
        sample = thinned(train, percent, real.config.split_seed)
        splits = real.splits if real.folds else {**real.splits, "train": sample}
        plan = replace(real, splits=splits, train_percent=percent, control_of=None)
        found = _retrained(run, f"curve-{percent}", replace(plan, label=f"{percent}% of the pairs"))
        points.append(CurvePoint(sample.profile.usable_pairs, found))
    return (*points, CurvePoint(train.profile.usable_pairs, run.estimate))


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
