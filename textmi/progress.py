"""Progress bars on standard error."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def is_lead_process() -> bool:
    """Under torchrun, only the first rank prints and writes."""
    return os.environ.get("RANK", "0") == "0" or "MASTER_ADDR" not in os.environ


def progress_bar(
    label: str, unit: str, items: Iterable[Any] | None = None, **options: Any
) -> "tqdm[Any]":
    """Silent for quick work. In a log file it writes twice a minute."""
    on_screen = sys.stderr.isatty()
    if not is_lead_process():
        options["disable"] = True
    return tqdm(
        items,
        desc=label,
        unit=f" {unit}",
        unit_scale=True,
        leave=not on_screen,
        delay=1 if on_screen else 30,
        mininterval=0.2 if on_screen else 30,
        maxinterval=60,
        **options,
    )
