"""What the families that train networks share: their splits as tokens, and their weights' files."""

from itertools import chain
from pathlib import Path
from typing import Any

from textmi.devices import process_rank, wait_for_processes
from textmi.errors import TextmiError, option
from textmi.families.seam import SCRATCH, Job
from textmi.tokens.store import Encoder, TokenisedSplit, write_tokens


def tokenise_splits(
    job: Job[Any], folder: Path, encode: Encoder, max_tokens: int
) -> dict[str, TokenisedSplit]:
    """From the folder, if they are already there. `encode` leaves out what is over the limit."""
    paths = {name: folder / SCRATCH / f"{name}.arrow" for name in job.splits if name != "extra"}
    if process_rank() == 0:
        (folder / SCRATCH).mkdir(parents=True, exist_ok=True)
        for name, path in paths.items():
            if not path.exists():
                extra = job.splits.get("extra", ()) if name == "train" else ()
                write_tokens(path, chain(job.splits[name], extra), encode)
    wait_for_processes()
    splits = {name: TokenisedSplit(path) for name, path in paths.items()}
    for name, split in splits.items():
        if not len(split):
            raise TextmiError(
                f"Every pair of {job.splits[name].name} is over the limit of {max_tokens} "
                f"tokens. Raise max_tokens with {option('settings')}, or split the texts."
            )
    return splits


def weights_path(folder: Path, role: str) -> Path:
    return folder / f"{role}.safetensors"
