"""The controls for a model: by retraining on its own splits, or by scoring another corpus."""

from dataclasses import replace
from typing import Any

import numpy as np

from textmi.data.corpus import Corpus
from textmi.data.shuffling import shuffled
from textmi.errors import Interrupted, TextmiError, option
from textmi.estimate.result import Estimate
from textmi.estimate.sanity import DOSE_PERCENTS, CurvePoint, Sanity, as_control, judge_dose
from textmi.io.files import write_json
from textmi.io.opening import SPLITS
from textmi.jobs.inputs import as_run, open_model, read_corpus
from textmi.jobs.measuring import measure, measure_test_split
from textmi.jobs.options import SanityOptions
from textmi.jobs.stages import MISMATCHING, READING, scoring_stage, training_stages
from textmi.models.family import Model, Plan, Prompted
from textmi.models.kept import keeping_models
from textmi.progress import Stage, begin_next_stage, begin_stage, plan_stages
from textmi.runs import folder as layout
from textmi.runs import staging
from textmi.runs.controls import can_reuse_marginal
from textmi.runs.fitting import fit
from textmi.runs.plan import thinned
from textmi.runs.stored import StoredRun

CURVE_PERCENTS = (25, 50)
_SHUFFLED = "scoring shuffled pairs"
_IN_ORDER = (*SPLITS, "extra")


@keeping_models()
def sanity(options: SanityOptions) -> Sanity:
    begin_stage("opening the model")
    model = open_model(options.model, options)
    if options.pairs is None:
        return check_by_retraining(as_run(model), dose=options.dose, curve=options.curve)
    if options.dose or options.curve:
        raise TextmiError(
            f"{option('dose' if options.dose else 'curve')} retrains on the run's own splits, so "
            f"drop {option('pairs')}."
        )
    begin_stage(READING)
    return check_on_corpus(model, read_corpus(options.pairs, model, options))


def check_on_corpus(model: Model, corpus: Corpus) -> Sanity:
    # A prompted model learns from the corpus itself, so its control needs no training.
    for_control = model.for_control() if isinstance(model, Prompted) else None
    later = [MISMATCHING, _SHUFFLED] if for_control else [MISMATCHING]
    plan_stages(*(scoring_stage(name, len(corpus)) for name in ["scoring", *later]))
    real = measure(model, corpus)
    begin_stage(MISMATCHING)
    _, mismatched = real.mismatched(real.corpus.profile.usable)
    control = None
    if for_control:
        begin_stage(_SHUFFLED)
        control = as_control(measure(for_control, shuffled(corpus, seed=1)).estimate)
    return Sanity(real.estimate, control, mismatched)


def check_by_retraining(run: StoredRun, *, dose: bool = False, curve: bool = False) -> Sanity:
    """Retrains on the run's own pairs, re-paired, and stores the result in the run."""
    with staging.locked(run.folder):
        run.verify_files()
        plan, real, earlier = _stored_plan(run), run.estimate, run.sanity
        test = plan.splits["test"]
        _, mismatched = measure_test_split(run, test).mismatched(test.profile.usable)
        plan_stages(*_retraining_stages(plan, dose, curve))
        doses = []
        points = earlier.curve if earlier else ()  # a stored curve stays, since it took trainings
        try:
            control = _control(run, plan, intact_percent=0)
            if dose:
                for percent in DOSE_PERCENTS:
                    estimate = real if percent == 100 else _control(run, plan, percent)
                    doses.append(judge_dose(percent / 100, estimate, real))
            if curve:
                points = _curve(run, plan)
        except Interrupted as stop:
            raise Interrupted(f"{stop} The same command continues from there.") from None
        result = Sanity(real, control, mismatched, tuple(doses), points)
        write_json(run.folder / layout.SANITY, result.to_dict())
    return result


def _retraining_stages(plan: Plan[Any], dose: bool, curve: bool) -> list[Stage]:
    controls = len(DOSE_PERCENTS) - 1 if dose else 1  # the last dose is the run itself
    stages = training_stages(plan, as_control=True) * controls
    for percent in CURVE_PERCENTS if curve else ():
        stages += [
            stage._replace(seconds=stage.seconds * percent / 100) for stage in training_stages(plan)
        ]
    return stages


def _stored_plan(run: StoredRun) -> Plan[Any]:
    manifest = run.manifest
    splits: dict[str, Corpus] = {
        name: run.split(name) for name in _IN_ORDER if name in manifest.data
    }
    plan = Plan(splits, run.config, run.device, folds=manifest.folds, one_pass=manifest.one_pass)
    with layout.reading(run.folder / layout.SPLITS):
        if plan.fingerprints != manifest.data:
            raise ValueError("its pairs are not those that the run was trained on")
    return plan


def _control(run: StoredRun, real: Plan[Any], intact_percent: int) -> Estimate:
    """Retrains with all but that share of each split's pairs re-paired."""
    splits = dict(real.splits)
    for number, (name, corpus) in enumerate(real.splits.items()):
        if name != "extra":
            splits[name] = shuffled(corpus, real.config.split_seed + number, intact_percent / 100)
    label = f"training with {intact_percent}% intact" if intact_percent else "training the control"
    plan = replace(real, splits=splits, label=label, control_of=run.folder)
    plan = replace(plan, reuses_marginal=can_reuse_marginal(real.splits, splits))
    return _retrained(run, f"intact-{intact_percent}", plan)


def _curve(run: StoredRun, real: Plan[Any]) -> tuple[CurvePoint, ...]:
    """Retrains on samples of the training pairs, each of which learns a vocabulary of its own.

    In folds, the counts of pairs are the first fold's.
    """
    taught = "test" if real.one_pass else "train"
    whole = layout.read_split(run.trainings[0].folder, taught, run.manifest.question)
    points = []
    for percent in CURVE_PERCENTS:
        sample = thinned(whole, percent, real.config.split_seed)
        plan = replace(real, label=f"training on {percent}% of the pairs")
        if real.folds:
            plan = replace(plan, train_percent=percent)
        else:
            plan = replace(plan, splits={**real.splits, taught: sample})
        estimate = _retrained(run, f"curve-{percent}", plan)
        points.append(CurvePoint(sample.profile.usable_pairs, estimate))
    return (*points, CurvePoint(whole.profile.usable_pairs, run.estimate))


def _retrained(run: StoredRun, name: str, plan: Plan[Any]) -> Estimate:
    """Trains once. Afterwards only the estimate is kept."""
    work = run.folder / layout.CONTROLS / name
    kept = work.with_suffix(".json")
    if kept.exists():
        return layout.read_as(Estimate, kept)
    if (work / layout.MANIFEST).exists():
        begun = layout.read_manifest(work)
        if begun.data != plan.fingerprints or begun.format_version != layout.FORMAT_VERSION:
            staging.discard(work)  # it was begun on other pairs, or by another release
    no_mismatched_pairs = np.zeros(len(plan.splits["test"]), bool)
    estimate = as_control(fit(work, plan, no_mismatched_pairs))
    write_json(kept, estimate.to_dict())
    staging.discard(work)
    begin_next_stage()
    return estimate
