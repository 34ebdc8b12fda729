"""Helpers that several test files use."""

import json
import sys
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from textmi.data.corpus import Corpus
from textmi.io.opening import open_reader
from textmi.io.options import ReadOptions
from textmi.jobs.inputs import open_model
from textmi.jobs.options import ModelFlags
from textmi.models.lstm.family import LSTMNetwork
from textmi.models.lstm.reference import LSTMConfig
from textmi.models.seq2seq.role import Item, Role
from textmi.runs.stored import StoredRun
from textmi.synthetic.translation import NoisyTranslation
from textmi.training.batch import Batch

ROOT = Path(__file__).parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"
COMMAND = [sys.executable, "-m", "textmi"]
FAMILY = NoisyTranslation(words=20, phrases=range(3, 5), noise=0.02, swap=0.05)
SMALL = {"epochs": 4, "batch_tokens": 300}


def generated_pairs(count, seed=0):
    return FAMILY.sample(count, np.random.default_rng(seed))


def noisy_pairs(count):
    """Every fifth pair has another's source."""
    pairs, others = generated_pairs(count, seed=6), generated_pairs(count, seed=7)
    return [(others[n][0], pair[1]) if n % 5 == 0 else pair for n, pair in enumerate(pairs)]


def write(name, content):
    path = Path(name)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_tsv(name, rows):
    return write(name, "".join("\t".join(row) + "\n" for row in rows))


def write_jsonl(name, records):
    return write(name, "".join(json.dumps(record) + "\n" for record in records))


def read_jsonl(name):
    return [json.loads(line) for line in Path(name).read_bytes().splitlines()]


def corpus_of(given, **options):
    return open_reader(given, ReadOptions(**options))


def read_corpus(given, **options):
    return Corpus.read(corpus_of(given, **options))


def read_pairs(*paths, **options):
    return [row[:2] for row in corpus_of(list(paths), **options) if not row.skipped]


def random_network(target_size=7, total_size=11, dtype=torch.float64, has_given=False, **settings):
    """With weights large enough that every one of them matters."""
    torch.manual_seed(0)
    config = LSTMConfig(**{"width": 6} | settings)
    network = LSTMNetwork(config, target_size, total_size, True, has_given).to(dtype)
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=1.5 / config.width**0.5)
    return network


def random_batch(pairs=5, target_size=7, total_size=11, longest=7):
    rng = np.random.default_rng(0)
    sources, targets = (
        [rng.integers(1, size, rng.integers(1, longest)) for _ in range(pairs)]
        for size in (total_size, target_size)
    )
    return Batch.of(sources, targets)


def sequence_bits(network, sources, targets, conditional, head=None):
    return Role(network, conditional, head).bits(list(map(Item, targets, sources, sources)))


def unrelated_pairs(count, seed=1):
    sources, targets = (generated_pairs(count, seed + side) for side in (0, 100))
    return [(one[0], other[1]) for one, other in zip(sources, targets, strict=True)]


def codes(result):
    return {warning.code for warning in result.warnings}


def open_run(run):
    """The folder of a `textmi.Run`, for a test of what lies under the public API."""
    return StoredRun(run.path, torch.device("cpu"))


def open_prompted(name, **flags):
    """What `textmi.load` opens for `hf:NAME`, for a test of what lies under the public API."""
    return open_model(name, ModelFlags(**flags))


def stored_splits(run):
    paths = {name: run.path / "splits" / f"{name}.arrow" for name in ("train", "valid", "test")}
    return {name: pa.ipc.open_stream(path).read_all().to_pylist() for name, path in paths.items()}


def new_pairs(count, seed):
    """FAMILY's sentences are short, and resemble each other by chance. None of these does so, nor
    one that `trained` learned from."""
    learned, drawn = generated_pairs(4000), generated_pairs(2 * count, seed)
    is_joined = read_corpus(learned + drawn).profile.groups.reasons[len(learned) :] > 0
    return [*compress(drawn, ~is_joined)][:count]
