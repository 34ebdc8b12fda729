"""A paragraph from which a reviewer can redo a figure."""

from textmi.estimate.result import Estimate
from textmi.presentation.results import context_phrase, interval
from textmi.runs.manifest import Provenance
from textmi.version import __version__


def methods(estimate: Estimate, model_name: str, training: Provenance | None) -> str:
    roles = "q(X|Z) and q(X|Y,Z)" if estimate.given else "q(X) and q(X|Y)"
    sentences = [
        f"We estimated {'I(X;Y|Z)' if estimate.given else 'I(X;Y)'} as the difference between the "
        f"held-out cross-entropies of {roles} (McAllester and Stratos, 2020), with textmi "
        f"{__version__}."
    ]
    if estimate.context:
        sentences.append(f"Y is {context_phrase(estimate.context)}.")
    if estimate.given:
        sentences.append(f"Z is each row's {estimate.given!r}.")
    if training:
        versions = ", ".join(f"{name} {version}" for name, version in training.versions.items())
        path = f", on the {training.path} path" * (training.path not in ("", "plain"))
        sentences += [
            f"Each role was {training.description or 'a model of the family in its config'}, "
            f"{_data(training)}.",
            f"Training ran on {training.device} in {training.processes} process(es) of "
            f"{training.threads} thread(s), with {versions}{path}.",
        ]
        sentences += [f"The command was: {training.command}."] * bool(training.command)
    else:
        sentences.append(f"The model was {model_name}.")
    sentences.append(
        f"On {estimate.pairs:,} pairs ({estimate.tokens:,} target tokens), the cross-entropies are "
        f"{estimate.h_x_bits:.2f} and {estimate.h_x_given_y_bits:.2f} bits a pair, and their "
        f"difference is {estimate.mi_bits:.2f} (95% interval {interval(estimate.ci95_bits)}, by "
        f"the jackknife over {estimate.groups:,} independent pairs or groups)."
    )
    return " ".join(sentences)


def _data(training: Provenance) -> str:
    pairs = training.pairs
    extra = f" and {pairs['extra']:,} unpaired targets" if "extra" in pairs else ""
    if not {"train", "valid"} <= pairs.keys():
        return f"trained for each fold on the other folds{extra}"
    return (
        f"trained on {pairs['train']:,} pairs{extra}, and chosen by its own loss on "
        f"{pairs['valid']:,} validation pairs"
    )
