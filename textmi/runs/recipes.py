"""Recipes: TOML files that extend one another and may follow the corpus's size."""

import copy
import difflib
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from textmi.errors import TextmiError
from textmi.io.opening import HUB_PREFIX
from textmi.models import FIRST_FAMILY, find_family
from textmi.runs.legacy.configs import extends_nothing, key_name, upgrade_settings
from textmi.training.config import Choices, Config

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the recipes inside the package; a checkout has them beside it.
BUILT_IN = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_DEFAULT = str(BUILT_IN / "default.toml")
MAX_RECIPE_BYTES = 1 << 16
SIZE_KEY, _ = _SIZE_KEYS = ("under_characters", "under_source_characters")
_LSTM_KEYS = {"variant", "context_penalty"}
"""Whoever sets one means the LSTM, which the planner might not choose."""


@dataclass(frozen=True)
class _Layer:
    origin: str
    settings: Mapping[str, Any]
    by_size: tuple[Mapping[str, Any], ...] = ()
    with_labels: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_built_in(self) -> bool:
        return Path(self.origin).parent == BUILT_IN

    @property
    def tables(self) -> list[Mapping[str, Any]]:
        return [self.settings, self.with_labels, *self.by_size]

    def with_only(self, keys: Collection[str]) -> "_Layer":
        kept = {*keys, *_SIZE_KEYS}
        settings, labels, *tiers = ({k: t[k] for k in t if k in kept} for t in self.tables)
        return _Layer(self.origin, settings, tuple(tiers), labels)

    def settings_at(self, characters: tuple[int, int], labels: bool) -> dict[str, Any]:
        fitting = [
            tier
            for tier in self.by_size
            if all(n < tier.get(key, n + 1) for key, n in zip(_SIZE_KEYS, characters, strict=True))
        ]
        tier = min(fitting, key=lambda tier: tier[SIZE_KEY], default={})
        sized = {key: tier[key] for key in tier if key not in _SIZE_KEYS}
        return {**self.settings, **sized, **(self.with_labels if labels else {})}


class Recipe:
    """A built-in recipe or a user's file, with `settings` on top. Checked when it is made."""

    def __init__(self, name: str | Path, settings: Mapping[str, Any] | None = None) -> None:
        self._layers = _layers_of(str(name), Path(), ())
        plain = {
            str(key): value.item() if isinstance(value, np.generic) else value
            for key, value in (settings or {}).items()
        }
        self._layers.append(_Layer("the settings given", plain))
        for size in {0, *(tier[SIZE_KEY] for layer in self._layers for tier in layer.by_size)}:
            self.config_for(size)
        self.config_for(0, labels=True)
        built_in = [Path(layer.origin).stem for layer in self._layers if layer.is_built_in]
        own = (table for layer in self._layers if not layer.is_built_in for table in layer.tables)
        self.choices = Choices(
            built_in[-1] if built_in else "",
            sorted({key_name(key) for table in own for key in table}),
        )

    @classmethod
    def _of(cls, layers: list[_Layer]) -> "Recipe":
        recipe = cls.__new__(cls)
        recipe._layers = layers
        return recipe

    def as_begun(self, stored: Config, then: Choices | None) -> "Recipe":
        """With a begun run's values for what a built-in recipe chose, which may have improved.

        Where the user's choices were not recorded, only the recipe's name must agree.
        """
        if then is None and stored.recipe == self.config_for(0).recipe:
            then = self.choices
        if then is None or not then.built_in or then.built_in != self.choices.built_in:
            return self
        settings = self.config_for(0).settings_behind(stored)
        chosen = {k: v for k, v in settings.items() if k == "family" or k not in then.own_keys}
        earlier = copy.copy(self)
        earlier._layers = [
            _Layer("the run's config", chosen),
            *(each.with_only(then.own_keys) if each.is_built_in else each for each in self._layers),
        ]
        return earlier

    def config_for(
        self, target_characters: int, source_characters: int = 0, *, labels: bool = False
    ) -> Config:
        """The config for a corpus whose training pairs hold this many characters."""
        merged: dict[str, Any] = {"family": FIRST_FAMILY}
        origins: dict[str, str] = {}
        by_family: dict[str, dict[str, Any]] = {}
        for layer in self._layers:
            settings = layer.settings_at((target_characters, source_characters), labels)
            is_planned = "members" in merged and origins["members"] == _DEFAULT
            if merged["family"] == "joined" and _LSTM_KEYS & {*map(key_name, settings)}:
                settings = {"family": FIRST_FAMILY} | settings
            elif settings.keys() & {"width", "family"} == {"width"} and is_planned:
                # A Transformer, which the planner might choose, does not take every width.
                settings = {"members": [{"extends": "lstm"}]} | settings
            if (family := settings.get("family", merged["family"])) != merged["family"]:
                # One family's values are no use to another, but hold if a recipe returns to it.
                by_family[str(merged["family"])] = merged
                common = {key: merged[key] for key in merged if key in Config.model_fields}
                merged = by_family.get(str(family), {}) | common
            merged = upgrade_settings(merged | settings)
            origins |= dict.fromkeys(settings, layer.origin)
        kind = find_family(merged["family"]).config_type
        if "members" in kind.model_fields and "members" in merged:
            # Keys that a mixture does not have are for each of its members.
            common = {key: merged.pop(key) for key in merged.keys() - kind.model_fields.keys()}
            common |= {key: merged[key] for key in Config.HOW_IT_RUNS & merged.keys()}
            merged["members"] = [
                member.config_for(target_characters, source_characters, labels=labels).model_dump(
                    exclude={"seed"}
                )
                for member in _members(merged["members"], common, origins["members"])
            ]
        try:
            return kind(**merged)
        except ValidationError as failure:
            raise TextmiError(_explain(failure, origins, list(kind.model_fields))) from None


def _members(tables: object, common: Mapping[str, Any], origin: str) -> Iterator[Recipe]:
    """Each extends a built-in recipe, or nothing if it names its family, as a run's own do."""
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise TextmiError(f"In {origin}, give each of the members as a [[members]] table.")
    for table in tables:
        own = {**table, **common}
        parent = str(own.pop("extends", "" if "family" in own else "default"))
        parent = "lstm" if parent == "default" else parent  # the default's own scratch model
        if parent and not (parent.startswith(HUB_PREFIX) or parent in _built_in()):
            raise TextmiError(f"In {origin}, a member extends {parent!r}, which is not built in.")
        layers = _layers_of(parent, Path(), ()) if parent else []
        if any("members" in settings for settings in (own, *(each.settings for each in layers))):
            raise TextmiError(f"In {origin}, a member is itself a mixture. List its members.")
        yield Recipe._of([*layers, _Layer(origin, own)])


def _built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"))}


def _layers_of(name: str, beside: Path, extended_by: tuple[Path, ...]) -> list[_Layer]:
    if name.startswith(HUB_PREFIX):
        base = _Layer(name, {"base": name.removeprefix(HUB_PREFIX)})
        return [*_layers_of("pretrained", beside, extended_by), base]
    return _read_layers(_find(name, beside), extended_by)


def _find(name: str, beside: Path) -> Path:
    built_in = _built_in()
    if name in built_in:
        return built_in[name]
    if (beside / name).is_file():
        return beside / name
    raise TextmiError(
        f"No recipe or file is called {name!r}.{_suggestion(name, built_in)} "
        f"The built-in recipes are {', '.join(built_in)}."
    )


def _read_layers(path: Path, extended_by: tuple[Path, ...]) -> list[_Layer]:
    if path.resolve() in extended_by:
        raise TextmiError(f"{path}: recipes extend each other in a circle. Remove an `extends`.")
    if path.stat().st_size > MAX_RECIPE_BYTES:
        raise TextmiError(f"{path} is over {MAX_RECIPE_BYTES:,} bytes, so it is no recipe.")
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise TextmiError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise TextmiError(f"{path} is not valid TOML: {error}.") from None
    is_whole = path.parent == BUILT_IN or extends_nothing(settings)
    parent = settings.pop("extends", "" if is_whole else "default")
    tiers = settings.pop("by_size", [])
    if not isinstance(tiers, list) or not all(
        isinstance(tier, dict)
        and SIZE_KEY in tier
        and all(isinstance(tier.get(key, 0), int) for key in _SIZE_KEYS)
        for tier in tiers
    ):
        raise TextmiError(f"{path}: each [[by_size]] table needs a whole number `{SIZE_KEY}`.")
    if not isinstance(with_labels := settings.pop("with_labels", {}), dict):
        raise TextmiError(f"{path}: with_labels must be a table, under [with_labels].")
    below = []
    if parent:
        below = _layers_of(str(parent), path.parent, (*extended_by, path.resolve()))
    return [*below, _Layer(str(path), {"recipe": path.stem, **settings}, tuple(tiers), with_labels)]


def _explain(failure: ValidationError, origins: Mapping[str, str], keys: list[str]) -> str:
    problem = failure.errors()[0]
    if not problem["loc"]:
        return f"The config is inconsistent: {problem['msg'].removeprefix('Value error, ')}."
    key = str(problem["loc"][0])
    origin = origins.get(key, "the config")
    if problem["type"] == "missing":
        return f"The config needs a value for {key}."
    if problem["type"] != "extra_forbidden":
        return f"In {origin}, {key} = {problem['input']!r}: {problem['msg'].lower()}."
    if isinstance(problem["input"], dict):
        return f"In {origin}, [{key}] is a section. Put every key at the top level."
    hint = _suggestion(key.rpartition(".")[2], [*keys, "extends"])
    hint = hint or f" The keys are {', '.join(keys)}."
    return f"In {origin}, {key!r} is not a config key.{hint}"


def _suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
