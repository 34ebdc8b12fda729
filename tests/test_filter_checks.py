"""What must be the same on both sides of a translation, and what can be wrong with one side."""

import numpy as np
import pytest
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from textmi.filter import damage, markup
from textmi.filter.amounts import compare_amounts
from textmi.filter.identifier import known_languages, language_scores
from textmi.filter.words import cut_sides


@pytest.mark.parametrize(
    ("language", "english", "other"),
    [
        ("de", "Add 2.5 ml to 1,500 ml.", "2,5 ml zu 1.500 ml geben."),
        ("de", "It weighs 1,250.75 kg.", "Es wiegt 1.250,75 kg."),
        ("fr", "Some 12,000 came.", "Environ 12\u202f000 sont venus."),
        ("de", "On 03/12/2019 at 2:30 pm", "Am 12.03.2019 um 14.30 Uhr"),
        ("de", "It opens at 9:00.", "Es öffnet um 9 Uhr."),
        ("de", "It was -8 outside.", "Draußen waren es minus 8."),
        ("de", "Ages 10-14", "Von 10 bis 14 Jahren"),
        ("de", "A loss of $4.2bn", "Ein Verlust von 4,2 Milliarden US-Dollar"),
        ("de", "It cost 7 million.", "Es kostete 7.000.000."),
        ("de", "It cost £5m.", "Es kostete 5 Mio. Pfund."),
        ("de", "In the 1970s", "In den 70er Jahren"),
        ("de", "We walked 10 miles in 86 degrees Fahrenheit.", "Wir gingen 16 km bei 30 Grad."),
        ("de", "Expect 2 to 4 inches.", "Es fallen 5 bis 10 cm."),
        ("de", "about 4 , 500 of them", "etwa 4500 davon"),
        ("es", "It has 2 billion users.", "Tiene 2 mil millones de usuarios."),
        ("ru", "They paid 3 million rubles.", "Они заплатили 3 миллиона рублей."),
        ("el", "A debt of 6 million euros", "Ένα χρέος 6 εκατομμυρίων ευρώ"),
        ("hi", "5 million people", "५० लाख लोग"),
        ("ar", "In 2020, 2.5 tonnes", "في ٢٠٢٠، ٢٫٥ طن"),
        ("zh", "$2.6 billion in 2013", "2013 年的 26 亿美元"),
        ("zh", "From 4 July to August", "从7月4日到8月"),
        ("zh", "3 to 5 million", "300 万至 500 万"),
        ("ja", "It costs 15,000 yen.", "1万5000円です。"),
        ("zh", "Over 5.5 million", "550多万"),
        ("xx", "It has 3 million.", "Ta 3 milio."),
    ],
)
def test_amounts_that_agree(language, english, other):
    agreement = compare_amounts(english, other, ("en", language))
    assert (agreement.lone_in_source, agreement.lone_in_target) == (0, 0)
    assert not agreement.signs_differ and not agreement.currencies_differ


@pytest.mark.parametrize(
    ("language", "english", "other"),
    [
        ("de", "It seats 300.", "Es hat 3000 Plätze."),
        ("de", "Give 1.5 ml.", "Geben Sie 15 ml."),
        ("de", "Give 0.5 ml.", "Geben Sie 5 ml."),
        ("de", "Give 1.05 ml.", "Geben Sie 1,5 ml."),
        ("de", "Give 1,500 ml.", "Geben Sie 1,5 ml."),
        ("fr", "It was -8 outside.", "Il faisait 8 dehors."),
        ("fr", "A change of 4%", "Une variation de −4 %"),
        ("de", "It has 2 billion users.", "Es hat 2 Billionen Nutzer."),
        ("de", "It has 2 million users.", "Es hat 2 Nutzer."),
        ("de", "It costs 2.5 million.", "Es kostet 25 Millionen."),
        ("uk", "A debt of 6 million", "Борг у 6 мільярдів"),
        ("zh", "$2.6 billion", "2.6 亿美元"),
        ("zh", "It was -8 outside.", "外面是8度。"),
        ("de", "We walked 10 miles.", "Wir gingen 60 km."),
        ("de", "Row 3", "Reihe 15"),
    ],
)
def test_amounts_that_conflict(language, english, other):
    assert compare_amounts(english, other, ("en", language)).conflicts == 1


def test_a_number_that_is_spelled_out_is_no_conflict():
    assert compare_amounts("Three of the 9", "3 von 9", ("en", "de")).conflicts == 0


@pytest.mark.parametrize(
    ("language", "english", "other", "differ"),
    [
        ("de", "It is $12.", "Es kostet 12 €.", True),
        ("fr", "It is £12.", "Cela coûte 12 dollars.", True),
        ("ru", "A fine of 5 million euros", "Штраф в 5 миллионов рублей", True),
        ("zh", "It is €12.", "价格是12美元。", True),
        ("pl", "It is EUR 12.", "Kosztuje 12 zł.", True),
        ("es", "It is $12.", "Cuesta 12 pesos.", False),
        ("de", "It is $12, or €12.", "Es kostet 12 Euro oder 12 USD.", False),
        ("fi", "It is €12.", "Se maksaa 12 euroa.", False),
        ("zh", "It is 12 yuan.", "价格是12元。", False),
        ("de", "It is $12.", "Es kostet 12.", False),
    ],
)
def test_currencies(language, english, other, differ):
    assert compare_amounts(english, other, ("en", language)).currencies_differ == differ


@pytest.mark.parametrize(
    ("source", "target", "differ"),
    [
        ("%d files", "%s fichiers", True),
        ("%s has %d", "%d chez %s", True),
        ("%s has %d", "%2$d chez %1$s", False),
        ("Hi %(user)s", "Salut %(utilisateur)s", True),
        ("Hi {user}", "Salut {User}", True),
        ("Hi {{ user }}, {0}", "{0}, salut {{user}}", False),
        ("Open %@", "Ouvrir", True),
        ("From %1 to %2", "Vers %2 depuis %1", False),
        ("From %1 to %2", "Depuis %1", True),
        ("%s items", "%s个项目", False),
        ("A 20% discount", "Ein 20%iger Rabatt", False),
        ("A 5% share", "Un 5 % de la cuota", False),
    ],
)
def test_placeholders(source, target, differ):
    assert markup.placeholders_differ(source, target) == differ


@pytest.mark.parametrize(
    ("source", "target", "tags_differ", "urls_differ"),
    [
        ("<b>Stop</b> now", "Maintenant <b>stop</b>", False, False),
        ("<b>Stop</b> now", "<b>Stop maintenant", True, False),
        ("<b>Stop</b> now", "<i>Stop</i> maintenant", True, False),
        ("Press <Enter>", "Appuyez sur <Entrée>", False, False),
        ('<a href="/a" title="Home">Go</a>', '<a href="/a" title="Début">Aller</a>', False, False),
        ('<a href="/a">Go</a>', '<a href="/b">Aller</a>', False, True),
        ("See https://a.example/x.", "请看https://a.example/x。", False, False),
        ("See https://a.example/x.", "Voir https://a.example/xy.", False, True),
        ("See www.a.example today", "Voir a.example", False, False),
        ("Write to al@a.example.", "Écrivez à bo@a.example.", False, True),
    ],
)
def test_tags_and_addresses(source, target, tags_differ, urls_differ):
    assert markup.tags_differ(source, target) == tags_differ
    assert markup.urls_differ(source, target) == urls_differ


@pytest.mark.parametrize("text", ["Il a été déçu", "Привет, мир", "Żółta łódź", "It’s “fine”"])
def test_text_that_was_decoded_wrongly(text):
    assert not damage.has_broken_encoding(text)
    assert damage.has_broken_encoding(text.encode().decode("latin-1"))
    assert damage.has_broken_encoding(text.encode().decode("ascii", "replace"))


@pytest.mark.parametrize(
    ("source", "target", "in_raw_text", "in_escaped_text"),
    [
        ("Summer", "&Eacute;t&#233;", True, True),
        ("Summer", "&amp;Eacute;te", True, True),
        ("The hour", "L&#39;heure", True, False),
        ("A &amp; B", "A &amp; B", False, False),
        ("R&D; more", "R&D; plus", False, False),
    ],
)
def test_leftover_entities(source, target, in_raw_text, in_escaped_text):
    assert damage.has_leftover_entities(source, target, corpus_is_escaped=False) == in_raw_text
    assert damage.has_leftover_entities(source, target, corpus_is_escaped=True) == in_escaped_text


def test_a_stutter_is_on_one_side_alone():
    stutters = {
        ("We sail at dawn.", "Nous partons à l'aube à l'aube à l'aube à l'aube."): True,
        ("We sail sail sail sail at dawn.", "Nous partons à l'aube."): True,
        ("We sail at dawn.", "我们黎明出发，黎明出发，黎明出发，黎明出发。"): True,
        ("No, no, no, no!", "Non, non, non, non !"): False,
        ("It was very, very cold.", "Il faisait un froid terrible."): False,
        ("Wait", "Attendez........"): False,
        ("<b></b>", "<b></b>"): False,
    }
    assert damage.stutters(cut_sides(list(stutters))).tolist() == list(stutters.values())


def test_a_batch_gets_the_language_scores_that_the_library_gives_each_text():
    texts = ["Dobro jutro svima", "GUTEN MORGEN", "早上好", "Добро јутро", "a", "It is late. " * 9]
    library = LanguageIdentifier.from_model_file(MODEL_FILE)
    for text, scores in zip(texts, language_scores([*texts, ""]), strict=False):
        expected = np.array([dict(library.rank(text.strip()))[name] for name in known_languages()])
        assert scores == pytest.approx(expected - expected.max(), abs=1e-2)
