"""Each format in which pairs are published gives the same pairs as a plain table."""

import gzip
import json
import sys
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import (
    PAIRS,
    RECORDS,
    SAMPLES,
    SGM_SOURCE,
    SGM_TARGET,
    SOURCES,
    TARGETS,
    TMX,
    TSV,
    WMT,
    workbook,
    zipped,
)
from support import corpus_of, read_pairs, write, write_jsonl, write_tsv

from textmi import TextmiError
from textmi.io.opening import open_sources, open_splits
from textmi.io.options import ReadOptions

SWAPPED = [(target, source) for source, target in PAIRS]


def tmx(*units, source="*all*"):
    variants = (
        "".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in unit.items())
        for unit in units
    )
    body = "".join(f"<tu>{unit}</tu>\n" for unit in variants)
    return write("p.tmx", f'<tmx><header srclang="{source}"/><body>\n{body}</body></tmx>')


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - {"p.sgm"}))
def test_each_format_gives_the_same_pairs(name):
    assert [row[:2] for row in corpus_of(write(name, SAMPLES[name]))] == PAIRS
    if not name.endswith(("zip", "zst")):
        assert read_pairs(write(f"{name}.gz", gzip.compress(SAMPLES[name]))) == PAIRS
        assert read_pairs(write("p.zip", zipped({name: SAMPLES[name]}))) == PAIRS


@pytest.mark.parametrize("name", ["p.tmx", "p.json", "p.xlsx", "p.tsv.zst", "table.zip"])
def test_a_file_cut_short_is_refused(name):
    with pytest.raises(TextmiError, match=name):
        read_pairs(write(name, SAMPLES[name][:-9]))


def write_shard(name, records):
    if str(name).endswith("parquet"):
        pq.write_table(pa.Table.from_pylist(records), name)
        return name
    if str(name).endswith("tsv"):
        return write_tsv(name, (record.values() for record in records))
    return write_jsonl(name, records)


@pytest.mark.parametrize("ending", ["tsv", "jsonl", "parquet"])
def test_tables_are_shards_in_order(ending):
    Path("set").mkdir()
    write("set/README.md", "About")
    write("set/_SUCCESS", "")
    paths = [
        write_shard(Path("set", f"part-{number}.{ending}"), [record])
        for number, record in zip((1, 2, 10), RECORDS, strict=True)
    ]
    assert read_pairs(*paths[:2]) == PAIRS[:2]
    assert read_pairs(*reversed(paths)) == PAIRS[::-1]
    write(f"set/part-11.{ending}", "")
    assert read_pairs("set") == PAIRS


def test_two_tsv_files_of_one_column_are_aligned():
    assert read_pairs(write("a.tsv", SOURCES), write("b.tsv", TARGETS)) == PAIRS


def test_a_later_shard_without_a_header_takes_the_first_shards():
    first = write_tsv("0.tsv", [("target", "source"), SWAPPED[0]])
    again = write_tsv("2.tsv", [("source", "target"), PAIRS[2]])
    assert read_pairs(first, write_tsv("1.tsv", SWAPPED[1:2]), again) == PAIRS


def test_shards_whose_columns_differ_are_refused():
    paths = [
        write_jsonl("0.jsonl", [{"de": "a", "en": "A"}]),
        write_jsonl("1.jsonl", [{"en": "B", "de": "b"}]),
    ]
    with pytest.raises(TextmiError, match="same columns"):
        read_pairs(*paths)
    assert read_pairs(*paths, source_column="de") == [("a", "A"), ("b", "B")]
    with pytest.raises(TextmiError, match=r"b\.txt is not named as a table"):
        read_pairs(write("a.tsv", TSV), write("b.txt", TSV))


def test_shards_that_are_named_for_their_splits():
    Path("set").mkdir()
    names = ("train-00000-of-00002", "train-00001-of-00002", "validation-00000-of-00001")
    for name, record in zip(names, RECORDS, strict=True):
        write_shard(f"set/{name}.parquet", [record])
    splits = open_splits("set", ReadOptions())
    found = {name: [row[:2] for row in corpus] for name, corpus in splits.items()}
    assert found == {"train": PAIRS[:2], "valid": PAIRS[2:]}


@pytest.mark.parametrize(("text", "ending", "count"), [(TSV, "tsv", 6), (SGM_SOURCE, "sgm", 3)])
def test_text_files_that_hold_another_format_are_asked_about(text, ending, count):
    paths = write("a.txt", text), write("b.txt", text)
    with pytest.raises(TextmiError, match=f"format='{ending}'.*format='txt'"):
        read_pairs(*paths)
    assert len(read_pairs(*paths, format=ending)) == count
    assert [source for source, _ in read_pairs(*paths, format="txt")] == text.splitlines()


@pytest.mark.parametrize("ending", ["sgm", "xml"])
def test_two_files_of_segments(ending):
    source = write(f"de.{ending}", SGM_SOURCE)
    rows = list(corpus_of([source, write(f"en.{ending}", SGM_TARGET)]))
    assert [row[:2] for row in rows] == PAIRS
    assert [row.group for row in rows] == ["a", "a", "b"]
    assert read_pairs(source, write("system.txt", TARGETS)) == PAIRS
    alone = open_sources([str(source)], ReadOptions(), None)
    assert [row.source for row in alone] == SOURCES.splitlines()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<seg id=1>1 &#60; 2</seg>", "", "has 3 segments but en.sgm has 2"),
        ("id=2", "id=3", "line 6 has segment id '2'"),
        ("docid='b'", "docid='c'", "has docid 'b'"),
        ("day</seg>", "day", "en.sgm, line 1: a <seg> and its </seg>"),
    ],
)
def test_segments_that_do_not_match_are_refused(old, new, cause):
    with pytest.raises(TextmiError, match=cause):
        read_pairs(write("de.sgm", SGM_SOURCE), write("en.sgm", SGM_TARGET.replace(old, new)))


def test_a_unit_that_lacks_a_language_is_empty():
    path = tmx({"en": "a"}, {"de": "B", "en": "b"}, {"de": "C"}, source="en")
    rows = [(*row[:2], row.skipped) for row in corpus_of(path)]
    assert rows == [("a", "", "empty"), ("b", "B", None), ("", "C", "empty")]
    assert read_pairs(tmx({"de": "B", "en": "b"})) == [("B", "b")]


def test_languages_are_columns():
    path = tmx(*[{"en": "a", "de-AT": "b"}] * 60, {"en": "c", "id": "d"}, source="en")
    with pytest.raises(TextmiError, match="'en', 'de', 'id'"):
        read_pairs(path)
    assert read_pairs(path, target_column="id") == [("c", "d")]
    assert read_pairs(path, source_column="DE-at", target_column="1") == [("b", "a")] * 60
    assert read_pairs(write("p.tmx", TMX), source_column="en") == SWAPPED
    assert next(iter(corpus_of("p.tmx", group="prop.x-topic"))).group == "greeting"


def test_regions_stay_apart_where_a_unit_or_the_user_tells_them_apart():
    path = tmx({"en-GB": "colour", "en-US": "color"}, source="en-US")
    assert read_pairs(path) == [("color", "colour")]
    path = tmx({"en": "bus", "pt-BR": "ônibus"}, {"en": "bus", "pt-PT": "autocarro"}, source="en")
    assert read_pairs(path, target_column="pt-PT") == [("bus", "autocarro")]


def xliff(*units):
    body = "".join(f"<trans-unit>{unit}</trans-unit>" for unit in units)
    file = f'<file source-language="en" target-language="de"><body>{body}</body></file>'
    return write("p.xlf", f'<xliff version="1.2">{file}</xliff>')


def xliff_2(segment, state="final"):
    data = '<originalData><data id="d">&lt;br/&gt;</data></originalData>'
    unit = f'<unit>{data}<segment state="{state}">{segment}</segment></unit>'
    return write("p.xlf", f'<xliff srcLang="en" trgLang="de"><file>{unit}</file></xliff>')


def test_each_marked_sentence_of_a_unit_is_a_pair():
    path = xliff(
        '<source>Sit. Stay.</source><seg-source><g><mrk mtype="seg" mid="1">Sit.</mrk> '
        '<mrk mtype="seg" mid="2">Stay.</mrk></g></seg-source>'
        '<target><mrk mtype="seg" mid="2"/><mrk mtype="seg" mid="1">Sitz.</mrk></target>'
    )
    rows = [(*row[:2], row.skipped) for row in corpus_of(path)]
    assert rows == [("Sit.", "Sitz.", None), ("Stay.", "", "empty")]


@pytest.mark.parametrize(
    ("make", "code", "between"),
    [
        (xliff, '<x equiv-text="&#10;"/>', "\n"),
        (xliff, '<ph equiv-text=" ">{1}</ph>', " "),
        (xliff, '<x ctype="lb"/>', "\n"),
        (xliff, "<ph>&lt;br /&gt;</ph>", "\n"),
        (xliff, '<x equiv-text="{name}"/>', ""),
        (xliff, '<mrk mtype="x-sdl-deleted">old</mrk><mrk mtype="x-sdl-added">!</mrk>', "!"),
        (xliff_2, '<ph equiv=" "/>', " "),
        (xliff_2, '<ph type="fmt" subType="xlf:lb"/>', "\n"),
        (xliff_2, '<ph dataRef="d"/>', "\n"),
    ],
)
def test_what_an_inline_code_leaves(make, code, between):
    path = make(f"<source>up{code}down</source><target>auf ab</target>")
    assert read_pairs(path) == [(f"up{between}down", "auf ab")]
    path = tmx({"en": 'up<ph type="lb">{1}</ph>down', "de": "auf ab"})
    assert read_pairs(path) == [("up\ndown", "auf ab")]


def test_a_target_that_only_repeats_its_source_until_it_is_translated():
    unit = '<source>Hotel</source><target state="{}">{}</target>'.format
    states = [unit(state, "Hotel") for state in ("needs-translation", "new", "final")]
    path = xliff(*states, unit("new", "Gasthof"))
    assert [row.skipped for row in corpus_of(path)] == ["untranslated"] * 2 + [None] * 2
    (row,) = corpus_of(xliff_2("<source>Hotel</source><target>Hotel</target>", "initial"))
    assert row.skipped == "untranslated"


@pytest.mark.parametrize("tags", [("zh-Hans", "zh-Hant"), ("zh-CN", "zh-TW"), ("sr", "sr-Latn")])
def test_two_scripts_are_two_columns(tags):
    path = tmx({"en": "a", tags[0]: "one"}, {"en": "b", tags[1]: "two"}, source="en")
    with pytest.raises(TextmiError, match=f"'{tags[0]}', '{tags[1]}'".lower()):
        read_pairs(path)
    assert read_pairs(path, target_column=tags[1]) == [("b", "two")]


def test_one_translators_references_in_two_languages_are_two_columns():
    french = '<ref lang="fr" translator="A"><seg id="1">Bonjour</seg></ref>'
    path = write("p.xml", WMT.replace("<hyp", f"{french}<hyp"))
    with pytest.raises(TextmiError, match=r"'ref\.A\.en', 'ref\.A\.fr'"):
        read_pairs(path)
    assert read_pairs(path, target_column="ref.A.en") == PAIRS
    assert read_pairs(path, target_column="ref.A.fr") == [("Guten Tag", "Bonjour")]


def test_words_in_angle_brackets_stay_in_a_segment():
    path = write("p.sgm", '<seg>Hit <Tab> or <unk>, <i>now</i><br>or <img src="x">never</seg>')
    assert read_pairs(path, path)[0][0] == "Hit <Tab> or <unk>, now\nor never"


def test_wmts_xml_has_groups_and_systems():
    assert [row.group for row in corpus_of(write("p.xml", WMT))] == ["a", "a", "b"]
    found = read_pairs("p.xml", target_column="hyp.Online-B")
    assert found == [(PAIRS[0][0], "Hi"), (PAIRS[1][0], "Fruit")]


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_xml_is_read_in_the_encoding_that_it_declares_or_that_is_named(encoding):
    text = TMX.replace("&#196;", "Ä")
    declared = text.replace("UTF-8", encoding.replace("latin-1", "ISO-8859-1"))
    assert read_pairs(write("p.tmx", declared.encode(encoding))) == PAIRS
    with pytest.raises(TextmiError, match="`encoding`"):
        read_pairs(write("p.tmx", text.encode(encoding)))
    assert read_pairs("p.tmx", encoding=encoding) == PAIRS


@pytest.mark.parametrize("declared", ['[<!ENTITY x "y">]', '[<!ENTITY x SYSTEM "y.txt">]', ""])
def test_no_custom_entity_is_expanded(declared):
    write("y.txt", "y")
    write("tmx14.dtd", '<!ENTITY x "y">')
    text = TMX.replace('.dtd"', f'.dtd" {declared}').replace("Guten", "&x;")
    with pytest.raises(TextmiError, match="the entity 'x'"):
        read_pairs(write("p.tmx", text))


@pytest.mark.parametrize("indent", [None, 2])
def test_instruction_records(indent):
    records = [{"instruction": "Greet.", "output": "Hi"}] * 60
    records += [{"instruction": "Add.", "input": text, "output": "3"} for text in ("1 2", "")]
    pairs = read_pairs(write("p.json", json.dumps(records, indent=indent)))
    assert pairs[59:] == [("Greet.", "Hi"), ("Add.\n\n1 2", "3"), ("Add.", "3")]


def test_instructions_in_a_csv_and_any_columns_joined():
    path = write("p.csv", "instruction,input,output\nAdd.,1 2,3\n")
    assert read_pairs(path) == [("Add.\n\n1 2", "3")]
    joined = read_pairs(path, source_column=["output", "input"], target_column="instruction")
    assert joined == [("3\n\n1 2", "Add.")]


def test_an_error_in_a_json_array_names_its_line():
    text = '[\n{"source": 1.50,\n "target": "a"},\n7,\n{"source": "b" "target": "c"}\n]'
    with pytest.raises(TextmiError, match="line 4: not a JSON object"):
        read_pairs(write("p.json", text))
    with pytest.raises(TextmiError, match="line 5: not valid JSON"):
        read_pairs("p.json", skip_bad_rows=True)
    assert read_pairs(write("p.json", text.replace('" "', '", "')), skip_bad_rows=True) == [
        ("1.50", "a"),
        ("b", "c"),
    ]


@pytest.mark.parametrize("origins", [("web", "books", "web"), ("de", "de", "de")])
def test_a_source_column_that_holds_an_origin_is_refused(origins):
    names = ("source", "target", "de", "en")
    rows = [(origin, "en", *pair) for origin, pair in zip(origins, PAIRS, strict=True)]
    records = [dict(zip(names, row, strict=True)) for row in rows]
    for path in (write_tsv("p.tsv", [names, *rows]), write_jsonl("p.jsonl", records)):
        with pytest.raises(TextmiError, match=r"'source' has too few distinct.*'de', 'en'"):
            read_pairs(path)
        assert read_pairs(path, source_column="de", target_column="en") == PAIRS


def test_a_label_as_the_target_is_read():
    labelled = [(source, "yes") for source, _ in PAIRS]
    assert read_pairs(write_tsv("p.tsv", [("source", "target"), *labelled])) == labelled


def test_a_workbook_as_people_keep_it():
    rows = [("My corpus",), (), (None, "Source", "Target"), (None, "sieben", 7), ()]
    rows += [(None, "Tag", datetime(2020, 1, 2)), (None, "wahr", True), (None, "a_x000D_b", "007")]
    path = write("p.xlsx", workbook([], [("By", "me")], [*rows, (None, "halb")]))
    assert read_pairs(path) == [
        ("sieben", "7"),
        ("Tag", "2020-01-02"),
        ("wahr", "TRUE"),
        ("a\rb", "007"),
    ]
    with pytest.raises(TextmiError, match="row 4: cell A4 holds the error #NAME"):
        read_pairs(write("p.xlsx", workbook([*PAIRS, ("#NAME?", "- and so on")])))


def test_a_workbook_of_two_tables_needs_a_sheet():
    path = write("p.xlsx", workbook(*([("source", "target"), *rows] for rows in (PAIRS, SWAPPED))))
    with pytest.raises(TextmiError, match=r"'Part 1', 'Part 2'.*`sheet`"):
        read_pairs(path)
    assert read_pairs(path, sheet="part 2") == read_pairs(path, sheet=2) == SWAPPED


def test_a_workbook_without_the_extra_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(TextmiError, match=r"textmi\[formats\]"):
        read_pairs(write("p.xlsx", SAMPLES["p.xlsx"]))


def test_which_of_two_zipped_files_is_the_source():
    path = write("p.zip", zipped({"p.de-en.en": TARGETS, "p.de-en.de": SOURCES}))
    assert read_pairs(path) == PAIRS
    assert read_pairs(path, source_column="en") == read_pairs(path, target_column="de") == SWAPPED
    path = write("p.zip", zipped({"target.txt": TARGETS, "source.txt": SOURCES}))
    assert read_pairs(path) == PAIRS


def test_bars_with_a_tab_inside_a_text():
    path = write("p.txt", "ein Haus ||| a house\na\tb ||| c\n")
    assert read_pairs(path) == [("ein Haus", "a house"), ("a\tb", "c")]


def test_one_encoding_for_each_file():
    paths = write("a", SOURCES), write("b", SOURCES.encode("latin-1"))
    assert read_pairs(*paths, encoding=["utf-8", "latin-1"]) == [(s, s) for s, _ in PAIRS]
    with pytest.raises(TextmiError, match=r"b, line 2: this is not utf-8.*one for each"):
        read_pairs(*paths)
    for wrong in ("latin-1", "cp1251", "utf-16-le"):
        with pytest.raises(TextmiError, match=r"1 value.* for 2 file.*one for each"):
            read_pairs(*paths, encoding=wrong)
    assert read_pairs(paths[1], write("ascii", TARGETS), encoding="latin-1,latin-1") == PAIRS
    with pytest.raises(TextmiError, match="a: this is not utf-16"):
        read_pairs(paths[0], write("c", TARGETS.encode("utf-16")), encoding="utf-16")


@pytest.mark.parametrize("line", [1, 2])
def test_a_nul_byte_is_named(line):
    path = write("p.tsv", "a\tA\n" * (line - 1) + "b\0\tB\nc\tC\n")
    with pytest.raises(TextmiError, match=f"line {line}: character 2 is a NUL byte") as caught:
        read_pairs(path)
    assert "encoding" not in str(caught.value)


@pytest.mark.parametrize("marks", ["\u200f", "\u200b \u2060", "\ufe0f", "\u3164", "\xad"])
def test_a_text_of_invisible_marks_is_empty(marks):
    rows = list(corpus_of([(marks, "a"), ("a", marks), (f"{marks}a", "a")]))
    assert [row.skipped for row in rows] == ["empty", "empty", None]
    assert rows[2].source == f"{marks}a"


def test_published_files(shared_data):
    talks = shared_data / "iwslt14-raw" / "de-en" / "IWSLT14.TED.tst2010.de-en"
    assert len(read_pairs(f"{talks}.de.xml", f"{talks}.en.xml")) == 1565
    assert len(read_pairs(shared_data / "tico19" / "all.en-zh.tmx.zip")) == 3071
    assert len(list(corpus_of(shared_data / "code-alpaca" / "code_alpaca_2k.json.gz"))) == 2017
