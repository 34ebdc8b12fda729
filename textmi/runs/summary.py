"""What a run folder has stored, read without loading its models."""

from pathlib import Path
from typing import Any

from textmi.estimate.result import Estimate, read_estimate
from textmi.files import read_json
from textmi.runs import manifest as layout
from textmi.runs.building import read_result
from textmi.runs.opening import check_is_run


def stored_estimates(folder: Path) -> dict[str, Estimate]:
    """`real`; and `shuffled` and `mismatched` once `sanity` has run."""
    check_is_run(folder)
    layout.read_manifest(folder)
    estimates = {"real": read_result(folder)}
    if (folder / layout.SANITY).exists():
        with layout.reading(folder / layout.SANITY) as path:
            stored: dict[str, Any] = read_json(path)
            estimates |= {name: read_estimate(stored[name]) for name in ("shuffled", "mismatched")}
    return estimates
