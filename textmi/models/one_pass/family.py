"""The one-pass family: a pretrained model, counts, and a head that weighs them."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from textmi.io.files import write_bytes
from textmi.models.counts.store import load_counts, save_counts
from textmi.models.family import Chosen, Fitted, Plan, read_label_counts, weights_path
from textmi.models.one_pass.config import OnePassConfig
from textmi.models.one_pass.scorer import OnePassScorer
from textmi.models.one_pass.stored import COUNTS, MODEL, Stored, read_stored
from textmi.models.one_pass.tokens import Tokens
from textmi.models.one_pass.training import FittedParts, train
from textmi.models.pretrained.adapters import shared_base
from textmi.models.pretrained.tuning import tuned_costs
from textmi.scorer import CONDITIONAL
from textmi.training.tensors import save_tensors


class OnePass:
    config_type = OnePassConfig
    normalises_labels = True

    def choose(self, plan: Plan[OnePassConfig]) -> Chosen:
        return Chosen({}, one_pass_characters=plan.config.tuned_characters)

    def fit(self, plan: Plan[OnePassConfig], folder: Path) -> Fitted:
        trained = train(plan, folder)
        reading = trained.reading
        weights = reading.weights if reading else {}
        stored = Stored(
            spelling=trained.tokens.spelling,
            tuned_roles=list(weights),
            learned_pairs=reading.learned_pairs if reading else 0,
        )
        write_bytes(folder / MODEL, stored.model_dump_json().encode())
        save_counts(folder / COUNTS, trained.counts, trained.heads)
        for role, tuned in weights.items():
            save_tensors(weights_path(folder, role), tuned)
        return Fitted(
            files=[folder / MODEL, folder / COUNTS, *(weights_path(folder, r) for r in weights)],
            resumed_from_step=reading.resumed_from_step if reading else 0,
            too_long_training_pairs=0 if plan.one_pass else trained.too_long_pairs,
            description=_description(trained),
            valid_bits_per_character=trained.bits_per_character,
            held_out=trained.held_out,
        )

    def load(self, folder: Path, config: OnePassConfig, device: torch.device) -> OnePassScorer:
        stored = read_stored(folder)
        base = shared_base(config.tuning_config(), device) if config.base else None
        tokens = Tokens(stored.spelling, base, list(read_label_counts(folder)), config.max_tokens)
        tuned = {
            role: tuned_costs(base, load_file(weights_path(folder, role)), config.precision)
            for role in stored.tuned_roles
            if base
        }
        return OnePassScorer(tokens, tuned, stored.learned_pairs, *load_counts(folder / COUNTS))


ONE_PASS = OnePass()


def _description(trained: FittedParts) -> str:
    counts = "the corpus's n-grams, a word aligner and copying"
    if not (trained.reading and trained.tokens.base):
        return f"{counts}, weighed by a small network"
    sentences = [
        f"a small network that weighed {trained.tokens.base.signature} with {counts}",
        f"That pretrained model was tuned by LoRA on {trained.reading.learned_pairs:,} pairs",
        "It may have seen public text in pretraining",
    ]
    if CONDITIONAL not in trained.reading.weights:
        sentences.append("It could not use the sources, so only the counts read them")
    return ". ".join(sentences)
