"""The peers, in an environment and a process of their own, on this environment's torch."""

import json
import os
import site
import subprocess
import sys
import venv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch

from textmi.models.seq2seq.network import Seq2SeqConfig
from textmi.models.transformer.layers import TransformerConfig
from textmi.training.devices import has_bf16

PEERS = ("OpenNMT-py==3.5.1", "ctranslate2==4.9.5", "minicons==0.3.39")
PACKAGES = (*PEERS, "configargparse", "six", "wonderwords")
HERE = Path(__file__).resolve().parent
ENVIRONMENT = HERE.parent / ".peer" / sys.implementation.cache_tag


class Answer(NamedTuple):
    seconds: float
    value: Any


class Peer:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process

    def ask(self, method: str, *arguments: Any) -> Answer:
        """Calls that method of `peer_worker.Peer`."""
        assert self._process.stdout
        print(json.dumps([method, *arguments]), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            sys.exit("The peer has stopped. Its error is above.")
        return Answer(*json.loads(line))


@contextmanager
def running_peer() -> Iterator[Peer]:
    python, installed = ENVIRONMENT / "bin" / "python", ENVIRONMENT / "installed"
    if not installed.exists() or installed.read_text() != " ".join(PACKAGES):
        venv.create(ENVIRONMENT, clear=True, with_pip=True, symlinks=True)
        install = [str(python), "-m", "pip", "install", "--quiet", "--no-deps", *PACKAGES]
        subprocess.run(install, check=True, stdout=sys.stderr)
        installed.write_text(" ".join(PACKAGES))
    with subprocess.Popen(
        [python, "-W", "ignore", HERE / "peer_worker.py", str(torch.get_num_threads())],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(site.getsitepackages())},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield Peer(process)


def in_fastest_precision(peer: Peer, seconds: Callable[[], float]) -> str:
    """Leave the peer in the precision that is faster for it, and name that."""

    def seconds_in(bf16: bool) -> float:
        peer.ask("use_bf16", bf16)
        return min(seconds(), seconds())

    bf16 = has_bf16(torch.device("cpu")) and seconds_in(True) < seconds_in(False)
    peer.ask("use_bf16", bf16)
    return "bf16" if bf16 else "fp32"


def flags_like(config: Seq2SeqConfig, learning_rate: float) -> str:
    """Our architecture. Two layers, Luong's attention and input feeding are its defaults."""
    optimiser = "sgd" if config.optimiser == "sgd" else "adam"
    flags = (
        f"--hidden_size {config.width} --word_vec_size {config.width} --share_decoder_embeddings "
        f"--dropout {config.dropout} --optim {optimiser} --learning_rate {learning_rate} "
        f"--max_grad_norm {config.clip_norm} --normalization tokens"
    )
    if not isinstance(config, TransformerConfig):
        return flags
    # Added positions cost it less than our rotary ones cost us.
    return (
        f"{flags} --encoder_type transformer --decoder_type transformer --position_encoding "
        f"--enc_layers {config.encoder_layers} --dec_layers {config.decoder_layers} "
        f"--heads {config.heads} --transformer_ff {config.inner_ratio * config.width} "
        "--pos_ffn_activation_fn gelu --attention_dropout 0 --self_attn_type scaled-dot"
    )
