"""The peers' side of `speed.py`, run in their environment: a JSON request a line."""

import json
import math
import sys
import tempfile
import time
from typing import Any
from unittest.mock import MagicMock

import ctranslate2
import torch
from ctranslate2.converters import TransformersConverter
from ctranslate2.converters.opennmt_py import _get_model_spec_seq2seq
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, AutoTokenizer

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
IGNORED = -100
Texts = list[list[int]]
Items = list[tuple[list[int], list[int]]]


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
        self._options, self._sizes, self._bf16 = options, (source_size, target_size), False

    def use_bf16(self, bf16: bool) -> None:
        """For the products of the model that was built, by autocast."""
        self._bf16 = bf16

    def train(self, batches: list[tuple[Texts, Texts]]) -> None:
        self._model.train()
        stream = ((as_batch(*texts), 0) for texts in batches)
        for group, divisor in self._trainer._accum_batches(stream):
            with torch.autocast("cpu", torch.bfloat16, self._bf16):
                self._trainer._gradient_accumulation(group, divisor, Statistics(), Statistics())

    @torch.no_grad()
    def score(self, sources: Texts, targets: Texts, batch_pairs: int = 64) -> float:
        """Mean bits a pair: its gold scoring, without the beam search that `translate` adds."""
        self._model.eval()
        pairs = sorted(zip(sources, targets, strict=True), key=lambda p: (len(p[0]), len(p[1])))
        nats = []
        for start in range(0, len(pairs), batch_pairs):
            batch = as_batch(*map(list, zip(*pairs[start : start + batch_pairs], strict=True)))
            with torch.autocast("cpu", torch.bfloat16, self._bf16):
                outputs, _ = self._model(batch["src"], batch["tgt"], batch["srclen"])
                log_chances = self._model.generator(outputs).log_softmax(-1)
            log_chances[:, :, PAD] = 0
            nats.append(-log_chances.gather(2, batch["tgt"][:, 1:]).float().sum((1, 2)))
        return float(torch.cat(nats).mean() / torch.tensor(2.0).log())

    def convert(self, workers: int) -> None:
        """The Transformer that was built, for CTranslate2, in fp32."""
        weights = self._model.state_dict()
        words = [[[*SPECIALS, *map(str, range(size))]] for size in self._sizes]
        spec = _get_model_spec_seq2seq(self._options, weights, *words, 1)
        spec.validate()
        spec.optimize(quantization="float32")
        with tempfile.TemporaryDirectory() as folder:
            spec.save(folder)
            threads = max(1, torch.get_num_threads() // workers)
            self._translator = ctranslate2.Translator(
                folder, inter_threads=workers, intra_threads=threads
            )

    def score_converted(self, sources: Texts, targets: Texts, batch_pairs: int) -> float:
        words = ([[*map(str, ids)] for ids in side] for side in (sources, targets))
        found = self._translator.score_batch(*words, max_batch_size=batch_pairs)
        return -sum(sum(one.log_probs) for one in found) / len(found) / math.log(2)

    def load_minicons(self, name: str, dtype: str) -> None:
        from minicons.scorer import IncrementalLMScorer

        self._prompted = IncrementalLMScorer(name, "cpu", dtype=dtype)

    def score_prompted(self, prompts: list[str], targets: list[str], batch_pairs: int) -> None:
        pairs = sorted(zip(prompts, targets, strict=True), key=lambda pair: len("".join(pair)))
        for start in range(0, len(pairs), batch_pairs):
            sides = map(list, zip(*pairs[start : start + batch_pairs], strict=True))
            self._prompted.conditional_score(*sides, reduction=lambda nats: nats.sum().item())

    def convert_base(self, name: str) -> None:
        threads, self._tokeniser = torch.get_num_threads(), AutoTokenizer.from_pretrained(name)
        with tempfile.TemporaryDirectory() as folder:
            TransformersConverter(name).convert(folder, quantization="float32", force=True)
            self._generators = {
                workers: ctranslate2.Generator(
                    folder, inter_threads=workers, intra_threads=max(1, threads // workers)
                )
                for workers in (1, 2)
            }

    def score_generator(self, items: Items, workers: int, batch_pairs: int) -> list[float]:
        """Each target's log probability."""
        texts = [self._tokeniser.convert_ids_to_tokens(read + target) for read, target in items]
        found = self._generators[workers].score_batch(texts, max_batch_size=batch_pairs)
        return [sum(one.log_probs[-len(x) :]) for one, (_, x) in zip(found, items, strict=True)]

    def load_peft(self, name: str, rank: int, dtype: str) -> None:
        import peft

        base = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
        lora = peft.LoraConfig(r=rank, lora_alpha=rank, target_modules="all-linear")
        self._tuned = peft.get_peft_model(base, lora).train()
        self._learning = [weight for weight in self._tuned.parameters() if weight.requires_grad]
        self._optimiser = torch.optim.AdamW(self._learning, fused=True)

    def tune(self, batches: list[Items]) -> None:
        for items in batches:
            texts = [torch.tensor(read + target) for read, target in items]
            labels = [torch.tensor([IGNORED] * len(read) + target) for read, target in items]
            self._tuned(
                input_ids=pad_sequence(texts, batch_first=True),
                labels=pad_sequence(labels, batch_first=True, padding_value=IGNORED),
                use_cache=False,
            ).loss.backward()
            torch.nn.utils.clip_grad_norm_(self._learning, 1.0)
            self._optimiser.step()
            self._optimiser.zero_grad()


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
