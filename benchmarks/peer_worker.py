"""OpenNMT-py's side of `speed.py`, run in the peer's environment: a JSON request a line."""

import json
import sys
import time
from typing import Any
from unittest.mock import MagicMock

import torch
from torch.nn.utils.rnn import pad_sequence

# It imports these for text transforms. It is given token ids, so none of them is used.
for unused in ("pyonmttok", "fasttext", "spacy", "ahocorasick", "rapidfuzz"):
    sys.modules[unused] = MagicMock()

from onmt import opts  # noqa: E402
from onmt.model_builder import build_model  # noqa: E402
from onmt.trainer import build_trainer  # noqa: E402
from onmt.utils import Optimizer, Statistics  # noqa: E402
from onmt.utils.parse import ArgumentParser  # noqa: E402

SPECIALS = ["<unk>", "<blank>", "<s>", "</s>"]
PAD, START, END = 1, 2, 3
SCORING_BATCH_PAIRS = 30  # its default at inference
Texts = list[list[int]]


class Vocabulary:
    def __init__(self, size: int) -> None:
        self._size = size + len(SPECIALS)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, token: str) -> int:
        return SPECIALS.index(token)


def as_batch(sources: Texts, targets: Texts) -> dict[str, torch.Tensor]:
    def padded(texts: Texts, before: list[int], after: list[int]) -> torch.Tensor:
        rows = [torch.tensor([*before, *(i + len(SPECIALS) for i in ids), *after]) for ids in texts]
        return pad_sequence(rows, batch_first=True, padding_value=PAD)[..., None]

    lengths = torch.tensor([len(ids) for ids in sources])
    return {
        "src": padded(sources, [], []),
        "srclen": lengths,
        "tgt": padded(targets, [START], [END]),
    }


class Peer:
    def build(self, flags: str, source_size: int, target_size: int) -> None:
        parser = ArgumentParser()
        opts.train_opts(parser)
        options = parser.parse_args(f"--data unused --src_vocab unused {flags}")
        options.data = {}
        ArgumentParser.update_model_opts(options)
        ArgumentParser.validate_model_opts(options)
        torch.manual_seed(0)
        vocabularies = {"src": Vocabulary(source_size), "tgt": Vocabulary(target_size)}
        self._model = build_model(options, options, vocabularies, None, -1)
        optimiser = Optimizer.from_opt(self._model, options)
        self._trainer = build_trainer(options, -1, self._model, vocabularies, optimiser)

    def train(self, batches: list[tuple[Texts, Texts]]) -> None:
        self._model.train()
        stream = ((as_batch(*texts), 0) for texts in batches)
        for group, divisor in self._trainer._accum_batches(stream):
            self._trainer._gradient_accumulation(group, divisor, Statistics(), Statistics())

    @torch.no_grad()
    def score(self, sources: Texts, targets: Texts) -> float:
        """Mean bits a pair: its gold scoring, without the beam search that `translate` adds."""
        self._model.eval()
        pairs = sorted(zip(sources, targets, strict=True), key=lambda p: (len(p[0]), len(p[1])))
        nats = []
        for start in range(0, len(pairs), SCORING_BATCH_PAIRS):
            batch = as_batch(
                *map(list, zip(*pairs[start : start + SCORING_BATCH_PAIRS], strict=True))
            )
            outputs, _ = self._model(batch["src"], batch["tgt"], batch["srclen"])
            log_chances = self._model.generator(outputs).log_softmax(-1)
            log_chances[:, :, PAD] = 0
            nats.append(-log_chances.gather(2, batch["tgt"][:, 1:]).sum((1, 2)))
        return float(torch.cat(nats).mean() / torch.tensor(2.0).log())


def serve() -> None:
    torch.set_num_threads(int(sys.argv[1]))
    peer, answers, sys.stdout = Peer(), sys.stdout, sys.stderr
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        started = time.perf_counter()
        value: Any = getattr(peer, method)(*arguments)
        print(json.dumps([time.perf_counter() - started, value]), file=answers, flush=True)


if __name__ == "__main__":
    serve()
