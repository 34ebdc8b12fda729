"""Train on generated pairs, and show the estimate beside the true value."""

import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from textmi.cli import common

SPLIT_PAIRS = {"train": 20_000, "valid": 500, "test": 5000}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="RUN", help="keep the run in this folder")
    common.add_recipe(parser, default="demo")
    common.add_device(parser)


def run(arguments: Namespace) -> None:
    import numpy as np

    from textmi.api import sanity, train
    from textmi.presentation import text
    from textmi.recipes import Recipe
    from textmi.synthetic.translation import NoisyTranslation

    settings = common.settings(arguments)
    rng = np.random.default_rng(Recipe(arguments.config, settings).config_for(0).seed)
    family = NoisyTranslation()
    splits = {name: family.sample(pairs, rng) for name, pairs in SPLIT_PAIRS.items()}
    with tempfile.TemporaryDirectory(prefix="textmi-") as scratch:
        made = train(
            splits["train"],
            valid=splits["valid"],
            test=splits["test"],
            config=arguments.config,
            settings=settings,
            out=arguments.out or Path(scratch, "demo"),
            device=arguments.device,
        )
        checked = sanity(made)
    result = checked.real.to_dict() | {
        "true_mi_bits": family.mi_bits,
        "shuffled": checked.to_dict()["shuffled"],
    }
    lines = text.demo(checked, family.mi_bits, splits["test"][0], sum(SPLIT_PAIRS.values()))
    common.show(arguments, result, lines, checked.real.warnings)
