"""The aligner's forecast of each step: the translations of the words where it expects to be."""

import numpy as np
from scipy.sparse import csr_array

from textmi.models.counts.aligner import Aligner, Cells
from textmi.models.counts.arrays import MISSING, Floats, Ints, KeyIndex, Ragged, log1p, numbered
from textmi.models.counts.candidates import Candidates, Clues, Entries, Grouped
from textmi.models.counts.pairs import Texts

MIN_ATTENTION = 0.004
NOMINATING_CHANCE, NOMINATING_COPY_CHANCE = 0.002, 0.01
REUSE_WEIGHT = 0.2
FAINT_CHANCE = 0.001
"""Features tell little apart below this."""


def translation_clues(
    aligner: Aligner, targets: Ragged, texts: Texts, token_stems: Ints, frequencies: Ints
) -> Clues:
    step_count, words_a_step = len(targets.values), float(aligner.words_a_step)
    cells = Cells(targets, texts, words_a_step, token_stems, frequencies, own_uses=0)
    word_of, places = numbered(texts.words.values)
    words = texts.words.values[places]
    known = aligner.translations(texts.lexicon.pieces[words], len(frequencies))
    cell_words = word_of[cells.positions]
    translated = known.chances[cell_words, cells.tokens]
    openings = known.opening_weights[word_of]
    filtered = cells.lattice.filter(
        cells.chain(translated, known.unknown[word_of], aligner.jumps, openings)
    )

    def by_step(weights: Floats) -> Floats:
        return np.bincount(cells.steps, weights, step_count)

    def forecast(weights: Floats) -> tuple[Entries, Floats]:
        kept = weights >= MIN_ATTENTION
        looked_at = weights[kept].astype(np.float32), (cells.steps[kept], cell_words[kept])
        chances = (csr_array(looked_at, (step_count, len(words))) @ known.chances).tocoo()
        return Entries(*chances.coords), chances.data

    attention, unused = filtered.attention[cells.real], filtered.unused[cells.real]
    unused_words = by_step(unused)
    next_up = attention * (unused + REUSE_WEIGHT)
    next_up /= by_step(next_up)[cells.steps]
    # The second serves where the word order differs: any word that is still to be translated.
    forecasts = [forecast(next_up), forecast(unused / (4 * np.sqrt(unused_words + 1))[cells.steps])]
    nominations = [entries.where(chances >= NOMINATING_CHANCE) for entries, chances in forecasts]

    unknown, links = known.unknown[cell_words], known.links[cell_words]
    copies = Entries(cells.steps, texts.lexicon.first_tokens[words][cell_words])
    is_likely = next_up * (unknown + 0.1) >= NOMINATING_COPY_CHANCE
    nominations.append(copies.where(is_likely & (copies.tokens != MISSING)))
    stem_of_token, examples = numbered(token_stems)
    stem_of_word = KeyIndex(token_stems[examples]).places(texts.lexicon.stems[words])
    word_stems = Entries(cells.steps, stem_of_word[cell_words])

    gains = np.log(filtered.likelihoods / cells.usual)
    expected_steps = (texts.words.lengths - 1) / words_a_step
    step_clues = [
        by_step(next_up * unknown),
        by_step(next_up * (links == 0)),
        by_step(next_up * np.log1p(links)),
        by_step(next_up * next_up),
        by_step(attention * unused),
        np.log1p(by_step(unused * unknown)),
        np.log1p(unused_words),
        targets.delayed(gains),
        targets.sums_before(gains) / (targets.places + 2),
        np.log((targets.places + 1) / expected_steps[targets.rows]),
    ]

    def by_candidate(candidates: Candidates) -> list[Floats]:
        tallies = [candidates.tally(*each)[0] for each in forecasts]
        tallies += candidates.tally(copies, next_up)
        by_stem = Grouped(candidates, stem_of_token, step_count)
        tallies += by_stem.tally(word_stems, next_up, unused)
        # Another form of a translation is likelier too.
        tallies += [by_stem.of_the_others(tally) for tally in tallies[:2]]
        return [log1p(tally / FAINT_CHANCE) for tally in tallies]

    return Clues(nominations, step_clues, by_candidate)
