"""OpenNMT-py, in an environment and a process of its own, on this environment's torch."""

import json
import os
import site
import subprocess
import sys
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch

from textmi.families.lstm.config import LSTMConfig

NAME = "OpenNMT-py==3.5.1"
PACKAGES = (NAME, "configargparse", "six")
HERE = Path(__file__).resolve().parent
ENVIRONMENT = HERE / ".peer" / sys.implementation.cache_tag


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
            sys.exit(f"{NAME} has stopped. Its error is above.")
        return Answer(*json.loads(line))


@contextmanager
def running_peer() -> Iterator[Peer]:
    python, installed = ENVIRONMENT / "bin" / "python", ENVIRONMENT / "installed"
    if not installed.exists():
        venv.create(ENVIRONMENT, clear=True, with_pip=True, symlinks=True)
        install = [str(python), "-m", "pip", "install", "--quiet", "--no-deps", *PACKAGES]
        subprocess.run(install, check=True, stdout=sys.stderr)
        installed.touch()
    with subprocess.Popen(
        [python, "-W", "ignore", HERE / "peer_worker.py", str(torch.get_num_threads())],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(site.getsitepackages())},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield Peer(process)


def flags_like(config: LSTMConfig, learning_rate: float) -> str:
    """Our architecture. Two layers, Luong's attention and input feeding are its defaults."""
    optimiser = "sgd" if config.optimiser == "sgd" else "adam"
    return (
        f"--hidden_size {config.width} --word_vec_size {config.width} --share_decoder_embeddings "
        f"--dropout {config.dropout} --optim {optimiser} --learning_rate {learning_rate} "
        f"--max_grad_norm {config.clip_norm} --normalization tokens"
    )
