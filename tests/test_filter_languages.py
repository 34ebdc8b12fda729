"""The whole filter on real languages: what must go, what must stay, and what it refuses."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from phrasebook import sentences, translations
from support import generated_pairs, read_jsonl, read_pairs, write_tsv

import textmi
from textmi.filter.languages import translated_languages

ENGLISH, GERMAN = "Our neighbour is buying fresh bread", "Unser Nachbar kauft frisches Brot"
PAGE = '<div class="story"><a href="/world/today/index.html">{}</a></div>'
REASONS = {
    (f"{ENGLISH} for $4.50.", f"{GERMAN} für 4,50 $."): None,
    (f"{ENGLISH} for $4.50.", f"{GERMAN} für 45 $."): "numbers_differ",
    (f"{ENGLISH} for $4.50.", f"{GERMAN} für 4,50 €."): "currencies_differ",
    (f"{ENGLISH} %s %s.", f"{GERMAN} %1$s %2$s."): None,
    (f"{ENGLISH} %d.", f"{GERMAN} %s."): "placeholders_differ",
    (f"<b>{ENGLISH}</b>.", f"<b>{GERMAN}."): "tags_differ",
    (f"{ENGLISH}: https://a.example/1", f"{GERMAN}: https://b.example/1"): "urls_differ",
    (f"{ENGLISH} in the kitchen.", f"{GERMAN} in der KÃ¼che."): "broken_encoding",
    (f"{ENGLISH} in the kitchen.", f"{GERMAN} in der K&uuml;che."): "leftover_entities",
    (f"{ENGLISH}.", f"{GERMAN}{' frisches Brot' * 3}."): "stutter",
    (f"{ENGLISH} behind the old church.", f"{GERMAN} behind the old church."): "untranslated",
    (f"{ENGLISH}.", f"{ENGLISH}."): "copy",
    ("Thunderbird", "Thunderbird"): None,
    ("Mbit/s", "Mbit/s"): None,
    (PAGE.format(f"{ENGLISH}."), PAGE.format(f"{GERMAN}.")): None,
    (PAGE.format(f"{ENGLISH}."), PAGE.format("Der Lehrer putzt die Fenster.")): "near_miss",
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filters") / "english-german"
    result = textmi.filter_pairs([*REASONS, *translations("en", "de")], encoder="none", save=folder)
    return folder, result


def test_each_fault_goes_under_its_own_reason(saved):
    frame = saved[1].to_pandas()
    reasons = [None if row.kept else row.reason for row in frame.itertuples()]
    assert dict(zip(REASONS, reasons, strict=False)) == REASONS
    assert frame.kept[len(REASONS) :].mean() > 0.98
    assert (frame.kept == (frame.score >= saved[1].threshold)).all()


def test_a_saved_filter_refuses_other_languages_and_swapped_sides(cli, saved):
    def apply(pairs):
        return cli("filter", write_tsv("p.tsv", pairs), "--model", saved[0], "--scores=s.csv")

    assert apply(translations("en", "fr")).refused("from en to de", "from en to fr", "--model")
    assert apply(translations("de", "en")).refused("swapped", "--source-column")
    assert apply(translations("en", "fr")[:5]).status == 0


def test_a_saved_filter_gives_the_new_corpus_its_own_figures(saved):
    pairs = translations("en", "de")[:100]
    pairs[:40] = [(y, x) for (y, _), (_, x) in zip(pairs[:40], pairs[50:], strict=False)]
    assert textmi.filter_pairs(pairs, model=saved[0]).unrelated_share == pytest.approx(
        0.4, abs=0.08
    )


SCRAPS = [
    "<b>",
    "</b>",
    "%s",
    "{x}",
    "&amp;",
    "&#1;",
    "www.",
    "@",
    "1",
    "0",
    ",",
    ".",
    "-",
    " ",
    "٣",
]
SCRAPS += ["万", "$", "million", "\x1c", "\u0301", "İ", "²", "9" * 400, "Brot ", "\u200b", "𝟙"]
TEXTS = st.lists(st.sampled_from(SCRAPS) | st.characters(codec="utf-8"), max_size=9).map("".join)


@pytest.fixture(scope="module")
def judge(saved):
    return textmi.batch_scorer(saved[0])


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=12))
def test_any_text_gets_the_same_verdict_alone_as_among_others(judge, pairs):
    def verdicts(rows):
        return judge({"source": [y for y, _ in rows], "target": [x for _, x in rows]}).to_pylist()

    together, alone = verdicts(pairs), verdicts(pairs[-1:])
    assert together[-1] == pytest.approx(alone[0], abs=1e-3)
    assert all(row["reason"] == "empty" or np.isfinite(row["score"]) for row in together)


def test_swapped_sides_are_refused_in_languages_that_no_identifier_knows():
    textmi.filter_pairs(generated_pairs(250), encoder="none", save="saved")
    with pytest.raises(textmi.TextmiError, match="swapped"):
        textmi.filter_pairs([(x, y) for y, x in generated_pairs(50, seed=1)], model="saved")


def test_rows_in_a_close_language_go():
    pairs = translations("en", "uk")
    pairs[:15] = translations("en", "ru")[:15]
    frame = textmi.filter_pairs(pairs, encoder="none").to_pandas()
    assert sum(frame.reason[:15] == "target_language") >= 12 and frame.kept[15:].mean() > 0.98


def test_two_close_languages_are_a_translation():
    pairs = translations("hr", "sr")
    for row in range(12):
        source, target = pairs[row]
        pairs[row] = source, sentences("en")[row] if row % 2 else target[: len(target) // 2]
    result = textmi.filter_pairs(pairs, encoder="none")
    assert result.languages and not result.keep[:12].any()
    assert result.keep[12:].mean() > 0.97  # with the many that are the same in both


def test_length_numbers_and_language_count_only_for_translations():
    english = sentences("en")
    assert translated_languages(translations("en", "ru")) == ("en", "ru")
    summaries = [" ".join(text.split()[:2]) for text in sentences("ru")]
    replies = [f"Why? {text.split(' is ')[0]} was never seen doing that." for text in english]
    for targets in (summaries, replies, english[::-1]):
        assert translated_languages(list(zip(english, targets, strict=True))) is None


def ntrex(shared_data, *languages):
    return read_pairs(*(shared_data / "ntrex" / f"ntrex.{name}.gz" for name in languages))


def test_clean_interface_strings_stay(shared_data):
    files = sorted((shared_data / "mozilla-ui").iterdir())
    pairs = [pair for path in files for pair in read_pairs(path)]
    keep = textmi.filter_pairs(pairs, encoder="none").keep
    assert keep.mean() > 0.97 and keep[pairs.index(("Edit", "Bearbeiten"))]


def test_clean_chinese_stays(shared_data):
    pairs = [("July to August", "7月到8月"), *ntrex(shared_data, "en", "zh")[:300]]
    keep = textmi.filter_pairs(pairs, encoder="none").keep
    assert keep.mean() > 0.97 and keep[0]


def test_sentences_on_the_same_topic_go(shared_data):
    news = ntrex(shared_data, "en", "de")[:301]
    pairs = [(news[row][0], news[row + (row % 4 == 0)][1]) for row in range(300)]
    keep = textmi.filter_pairs(pairs, encoder="none").keep
    assert keep[::4].mean() < 0.3 and np.delete(keep, slice(None, None, 4)).mean() > 0.94


def test_the_probes(shared_data):
    probes = read_jsonl(shared_data.parent / "probes" / "en-de.jsonl")
    pairs = [(probe["source"], probe["target"]) for probe in probes]
    keep = textmi.filter_pairs(pairs + ntrex(shared_data, "en", "de")[:600], encoder="none").keep
    assert np.mean(keep[: len(probes)] == [probe["want"] == "keep" for probe in probes]) >= 0.9
