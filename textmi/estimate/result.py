"""The estimate, as it is printed and stored."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from textmi.display import Shown
from textmi.errors import Notice


@dataclass(frozen=True)
class LabelFigures:
    """Over the pairs that have one label."""

    pairs: int
    mi_bits: float
    h_x_bits: float
    h_x_given_y_bits: float
    accuracy: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Estimate(Shown):
    """Figures are bits per pair."""

    mi_bits: float
    """Equation 17: `h_x_bits` minus `h_x_given_y_bits`."""
    ci95_bits: tuple[float, float] | None
    """Covers the sampling of the pairs, not the models' error. None for a single group."""
    h_x_bits: float
    h_x_given_y_bits: float
    pairs: int
    tokens: int
    groups: int
    """Independent units behind the interval."""
    grouped: dict[str, int] = field(default_factory=dict)
    """How many pairs were joined to another for their texts, by the reason."""
    given: str | None = None
    """The name of Z. With one, the figures are H(X|Z), H(X|Y,Z) and I(X;Y|Z)."""
    context: int | None = None
    """How many earlier targets make up each source."""
    accuracy: float | None = None
    """With labels: the share of the pairs whose own label is the likeliest under q(X|Y)."""
    by_label: dict[str, LabelFigures] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)
    seen_pairs: int = 0
    """Of `pairs`, those that the model was trained on."""
    unknown_token_rate: float = 0.0
    unrelated_share: float
    """The fitted share of pairs whose source says nothing of their target."""
    unrelated_share_is_ceiling: bool = False
    """The model is too weak to tell unrelated pairs from hard ones, so the truth may be 0."""
    mixture_mi_bits: float
    """The estimate under a q(X|Y) that allows for unrelated pairs."""
    lower_bound_limit_bits: float | None
    """Theorem 1.1: about the most that any guaranteed lower bound could show from this sample."""
    h_x_bound95_bits: tuple[float, float] | None = None
    """Theorem 5.1's distribution-free interval."""
    h_x_given_y_bound95_bits: tuple[float, float] | None = None
    bounds_vacuous: bool | None = None
    """Those two intervals overlap, and so say nothing of the difference."""
    warnings: tuple[Notice, ...] = ()
    signature: str

    def to_dict(self) -> dict[str, Any]:
        """The JSON object that the commands print."""
        return _JSON.dump_python(self, mode="json")


_JSON = TypeAdapter(Estimate)
