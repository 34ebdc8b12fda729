"""What a one-pass run stores beside its counts and its tuned weights."""

from pathlib import Path

from pydantic import BaseModel

from textmi.models.one_pass.tokens import Spelling

MODEL, COUNTS = "model.json", "counts.safetensors"


class Stored(BaseModel):
    spelling: Spelling
    tuned_roles: list[str]
    learned_pairs: int


def read_stored(folder: Path) -> Stored:
    return Stored.model_validate_json((folder / MODEL).read_bytes())
