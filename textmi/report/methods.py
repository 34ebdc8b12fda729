"""The paragraph that says how an estimate was made, for a paper's methods section."""

from collections.abc import Iterator, Mapping

from textmi.display import interval
from textmi.estimate.result import Estimate
from textmi.io.options import NO_GROUPS
from textmi.runs.folder import Manifest, Provenance
from textmi.version import __version__


def methods(
    estimates: Mapping[str, Estimate],
    model_name: str,
    manifest: Manifest | None,
    is_test_split: bool,
) -> str:
    """`estimates` has `real` and `mismatched`, and `shuffled` if that control was trained."""
    real = estimates["real"]
    sentences = list(_question(real))
    if manifest and manifest.provenance:
        sentences += _training(manifest, manifest.provenance)
    else:
        sentences.append(f"The model was {model_name}.")
    if manifest:
        sentences += _holding_out(manifest, is_test_split)
    sentences += _figures(real, seeds=1 + len(manifest.other_seeds) if manifest else 1)
    sentences += _controls(estimates)
    if manifest and manifest.provenance:
        sentences += _machine(manifest.provenance)
    return " ".join(sentences)


def _question(estimate: Estimate) -> Iterator[str]:
    information = "I(X;Y|Z)" if estimate.given else "I(X;Y)"
    roles = "q(X|Z) and q(X|Y,Z)" if estimate.given else "q(X) and q(X|Y)"
    yield f"We estimated {information} with textmi {__version__}."
    yield (
        f"The estimate is the difference between the held-out cross-entropies of {roles} "
        "(McAllester and Stratos, 2020)."
    )
    if estimate.context:
        yield f"Y is {estimate.context_phrase}."
    if estimate.given:
        yield f"Z is each row's {estimate.given!r}."


def _training(manifest: Manifest, provenance: Provenance) -> Iterator[str]:
    description = provenance.description or "a model of the family in its config"
    yield f"Each of the two models was {description}."
    pairs = provenance.pairs
    if manifest.one_pass:
        yield f"Both were trained on the {pairs['test']:,} pairs that they scored."
    elif manifest.folds:
        yield f"We dealt {pairs['test']:,} pairs into {manifest.folds} folds."
        yield "Each fold's models were trained on the other folds."
    else:
        yield f"Both were trained on {pairs['train']:,} pairs."
        yield f"Each was chosen by its own loss on {pairs['valid']:,} validation pairs."
    if "extra" in pairs:
        yield f"Both also learned from {pairs['extra']:,} unpaired targets."


def _holding_out(manifest: Manifest, is_test_split: bool) -> Iterator[str]:
    if not is_test_split:
        yield "The scored pairs were checked for leaks from training."
        return
    if manifest.one_pass:
        yield "Each pair was scored before the models learned from it."
    elif manifest.folds:
        yield "Each pair was scored by the models that never saw its fold."
    else:
        yield "The scored pairs were a test split, which no model was trained or chosen on."
    group = manifest.question.group
    if not manifest.scores_every_row:  # the user may have given the splits
        yield "They were checked for leaks from training."
    elif group != NO_GROUPS:
        yield "Copies of a pair, and pairs that share a source, were held out together."
        yield "Stock texts, which many rows share, were not grouped in that way."


def _figures(estimate: Estimate, seeds: int) -> Iterator[str]:
    yield f"We scored {estimate.pairs:,} pairs, with {estimate.tokens:,} target tokens."
    yield (
        f"The cross-entropies are {estimate.h_x_bits:.2f} and {estimate.h_x_given_y_bits:.2f} bits "
        f"a pair, and their difference is {_with_interval(estimate)}."
    )
    yield f"The interval is by the jackknife over {estimate.groups:,} independent pairs or groups."
    if seeds > 1:
        yield f"Each pair's bits are the mean of {seeds} seeds."
        yield "The interval adds the variance of that mean by Welch's rule."
    if estimate.with_leaked:
        yield f"We left out {estimate.seen_pairs:,} pairs that leak from training."
        yield f"With them the difference is {estimate.with_leaked.mi_bits:.2f}."


def _controls(estimates: Mapping[str, Estimate]) -> Iterator[str]:
    if shuffled := estimates.get("shuffled"):
        yield "As a control, we shuffled the sources among the pairs and trained again."
        yield f"That gave {_with_interval(shuffled)}."
    else:
        yield "No shuffled control was trained."
    mismatched = estimates["mismatched"]
    yield (
        f"Without retraining, {mismatched.pairs:,} mismatched pairs scored "
        f"{_with_interval(mismatched)}."
    )


def _machine(provenance: Provenance) -> Iterator[str]:
    processes = _counted(provenance.processes, "process", "processes")
    threads = _counted(provenance.threads, "thread", "threads")
    versions = ", ".join(f"{name} {version}" for name, version in provenance.versions.items())
    yield f"Training ran on {provenance.device} in {processes} of {threads}, with {versions}."
    if provenance.path not in ("", "plain"):
        yield f"It took the {provenance.path} path."
    if provenance.command:
        yield f"The command was: {provenance.command}."


def _with_interval(estimate: Estimate) -> str:
    return f"{estimate.mi_bits:.2f} (95% interval {interval(estimate.ci95_bits)})"


def _counted(count: int, singular: str, plural: str) -> str:
    return f"{count} {singular if count == 1 else plural}"
