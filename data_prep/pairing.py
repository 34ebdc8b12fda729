"""The pairing recipe of Onishi et al. (2016), for any dated collection of English articles.

An article's lead sentence is the query. Its partner is the best acceptable BM25 hit in the
narrowest window of days that has one.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
from moses import NEEDS_EXTRA

from textmi.errors import TextmiError
from textmi.progress import progress_bar

LEAD_WORDS = range(10, 121)
WINDOWS_DAYS = (1, 3, 7, 14)
HITS_TRIED = 10
MAX_SENTENCE_OVERLAP = 0.78
# The rest are ours. Newswire is full of template twins, such as two unrelated bond issues.
MAX_TRIGRAM_OVERLAP = 0.5
NAME_CAPITALISED_SHARE = 0.9
SHARED_NAME_WEIGHT = 0.6
MIN_SIMILARITY, MIN_SIMILARITY_DAYS_APART = 0.28, 0.34
RARE_NATS, MIN_SHARED_RARE_WORDS = 5, 2  # a rare word is in under 1 article of 148

_WORD = re.compile(r"[^\W_]+(?:[.,][^\W_]+)*")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)\"?\s+(?=[\"<]?[A-Z])")
_NOT_NAMES = re.compile(
    r"(mon|tues|wednes|thurs|fri|satur|sun)day|(jan|febr)uary|march|april|may|june|july|august"
    r"|(septem|octo|novem|decem)ber|inc|corp|co|ltd|plc|ag|sa"
)


@dataclass(frozen=True)
class Article:
    id: str
    day: date
    text: str

    @cached_property
    def sentences(self) -> list[list[str]]:
        return [_WORD.findall(part.lower()) for part in _SENTENCE_END.split(self.text)]

    @cached_property
    def words(self) -> list[str]:
        return [word for sentence in self.sentences for word in sentence]

    @property
    def trigrams(self) -> set[tuple[str, ...]]:
        return set(zip(self.words, self.words[1:], self.words[2:], strict=False))


class Collection:
    """What the collection as a whole says about its words: which are rare, and which are names."""

    def __init__(self, articles: Sequence[Article]) -> None:
        counts = Counter(word for article in articles for word in set(article.words))
        self._rarity = {word: math.log(len(articles) / count) for word, count in counts.items()}
        # In a small collection, a word in under five articles is as rare as a shared one gets.
        self._rare_nats = min(RARE_NATS, math.log(max(1, len(articles)) / 5))
        spellings = Counter(word for article in articles for word in _WORD.findall(article.text))
        total: Counter[str] = Counter()
        for word, count in spellings.items():
            total[word.lower()] += count
        self._names = {
            word
            for word, count in total.items()
            if word[0].isalpha()
            and spellings[word] <= (1 - NAME_CAPITALISED_SHARE) * count
            and not _NOT_NAMES.fullmatch(word)
        }

    def same_story(self, query: Article, hit: Article) -> bool:
        """The hit has the lead's first name, which is usually its subject, and most others.

        Both texts also have some rare words in common, and are alike as a whole.
        """
        names = [word for word in dict.fromkeys(query.sentences[0]) if word in self._names]
        shared = [name for name in names if name in hit.words]
        weights = [sum(self._rarity[name] for name in some) for some in (shared, names)]
        if not shared or shared[0] != names[0] or weights[0] < SHARED_NAME_WEIGHT * weights[1]:
            return False
        one, other = self._vector(query), self._vector(hit)
        common = sorted(one.keys() & other.keys())
        if sum(self._rarity[word] > self._rare_nats for word in common) < MIN_SHARED_RARE_WORDS:
            return False
        least = MIN_SIMILARITY if abs(query.day - hit.day).days <= 1 else MIN_SIMILARITY_DAYS_APART
        return sum(one[word] * other[word] for word in common) >= least

    def _vector(self, article: Article) -> dict[str, float]:
        counts = Counter(article.words)
        weights = {word: (1 + math.log(n)) * self._rarity[word] for word, n in counts.items()}
        length = math.hypot(*weights.values()) or 1
        return {word: weight / length for word, weight in weights.items()}


def is_near_copy(query: Article, hit: Article) -> bool:
    lead = set(query.sentences[0])
    long_sentences = (set(words) for words in hit.sentences if len(words) >= 5)
    if any(len(words & lead) > MAX_SENTENCE_OVERLAP * len(words) for words in long_sentences):
        return True
    one, other = query.trigrams, hit.trigrams
    return len(one & other) > MAX_TRIGRAM_OVERLAP * min(len(one), len(other))


def related_pairs(
    articles: Sequence[Article], collection: Collection
) -> Iterator[tuple[Article, Article]]:
    """(hit, query) for each of `articles` that has a partner among them."""
    try:
        import bm25s
    except ImportError:
        raise TextmiError(NEEDS_EXTRA) from None
    index = bm25s.BM25()
    index.index([article.words for article in articles], show_progress=False)
    days = np.array([article.day.toordinal() for article in articles])
    used_leads: dict[int, set[str]] = {}

    def ranked(row: int, window: int, scores: np.ndarray) -> list[int]:
        near = np.flatnonzero((abs(days - days[row]) <= window) & (scores > 0))
        best = near[np.argsort(-scores[near], kind="stable")[: HITS_TRIED + 1]]
        return [hit for hit in best.tolist() if hit != row]

    for row, query in enumerate(progress_bar("pairing", "articles", articles)):
        if len(query.sentences[0]) not in LEAD_WORDS:
            continue
        lead, scores = set(query.sentences[0]), index.get_scores(query.sentences[0])
        hits = dict.fromkeys(hit for window in WINDOWS_DAYS for hit in ranked(row, window, scores))
        earlier = (used_leads[hit] for hit in hits if hit in used_leads)
        if any(len(lead & other) > MAX_SENTENCE_OVERLAP * len(lead | other) for other in earlier):
            continue
        for hit in (articles[place] for place in hits):
            if collection.same_story(query, hit) and not is_near_copy(query, hit):
                used_leads[row] = lead
                yield hit, query
                break
