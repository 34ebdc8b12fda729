"""A folder of parts, and the marks that say that its writer has not finished."""

import re
from collections.abc import Iterable
from pathlib import Path

from textmi.errors import TextmiError
from textmi.io.locations import Place, file_name, has_sibling

BEGUN = ".writing"
"""A file that lies in the folder until textmi has written its last part."""
_UNFINISHED = (BEGUN, "_temporary")  # the second is Hadoop's and Spark's
_PART = re.compile(r"(.*[/\\])?part-[^/\\]*")


def check_folder_is_whole(folder: Path) -> None:
    _check_beside(folder / "part-00000")


def check_parts_are_whole(places: Iterable[Place]) -> None:
    """Refuses the parts of an unfinished folder, however they were named."""
    one_of_each_folder = {}
    for place in places:
        if part := _PART.fullmatch(file_name(place)):
            one_of_each_folder[part[1]] = place
    for place in one_of_each_folder.values():
        _check_beside(place)


def _check_beside(part: Place) -> None:
    for mark in _UNFINISHED:
        if has_sibling(part, mark):
            folder = part.parent if isinstance(part, Path) else f"The folder of {part.name}"
            raise TextmiError(
                f"{folder} is unfinished: the job that writes it was stopped, or is still running. "
                f"Let that job finish, or resume it. To read the parts as they are, delete {mark} "
                "from the folder."
            )
