"""The same three pairs, in each format that is more than lines and cells."""

import io
import json
import zipfile

import openpyxl
import pyarrow as pa

PAIRS = [("Guten Tag", "Good day"), ("Äpfel & Birnen", "Apples & pears"), ("eins < zwei", "1 < 2")]

TMX = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE tmx SYSTEM "tmx14.dtd">
<tmx version="1.4"><header srclang="de-DE"><note>Mine</note></header><body>
<tu tuid="1"><prop type="x-topic">greeting</prop>
  <tuv xml:lang="en-US"><seg>Good <bpt i="1">&lt;b&gt;</bpt>day<ept i="1">&lt;/b&gt;</ept></seg>
  </tuv>
  <tuv xml:lang="de-DE"><seg>Guten <hi>Tag</hi></seg></tuv></tu>
<!-- checked -->
<tu tuid="2"><tuv xml:lang="DE"><seg>&#196;pfel &amp; Birnen</seg></tuv>
  <tuv xml:lang="EN"><note>fruit</note><seg>Apples &amp; pears<ph>{1}</ph></seg></tuv></tu>
<tu tuid="3"><tuv lang="de"><seg><![CDATA[eins < zwei]]></seg></tuv>
  <tuv lang="en"><seg>1 &lt; 2</seg></tuv></tu>
</body></tmx>
"""
XLIFF_1 = """<?xml version="1.0"?>
<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">
<file original="menu" source-language="de" target-language="en-GB"><body>
<trans-unit id="a"><source>Guten <g id="1">Tag</g></source><target>Good day<x id="2"/></target>
  <alt-trans><target>Hello</target></alt-trans></trans-unit>
<group><trans-unit id="b"><source>Äpfel &amp; Birnen</source>
  <target><mrk mtype="seg">Apples &amp; pears</mrk></target><note>fruit</note></trans-unit></group>
<trans-unit id="c"><source>eins &lt; zwei</source><target>1 &lt; 2</target></trans-unit>
</body></file></xliff>
"""
XLIFF_2 = """<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="de"
 trgLang="en"><file id="f">
<unit id="a"><originalData><data id="d">&lt;b&gt;</data></originalData>
  <segment><source>Guten <pc id="1">Tag</pc></source><target>Good day<ph id="2"/></target></segment>
  <ignorable><source> </source></ignorable>
  <segment><source><cp hex="00C4"/>pfel &amp; Birnen</source><target>Apples &amp; pears</target>
  </segment></unit>
<unit id="b"><segment><source>eins &lt; zwei</source><target>1 &lt; 2</target></segment></unit>
</file></xliff>
"""
WMT = """<?xml version="1.0" encoding="utf-8"?>
<dataset id="test"><collection id="news">
<doc id="a" origlang="de">
  <src lang="de"><p><seg id="1">Guten Tag</seg><seg id="2">Äpfel &amp; Birnen</seg></p></src>
  <ref lang="en" translator="A"><p><seg id="1">Good day</seg><seg id="2">Apples &amp; pears</seg>
  </p></ref><hyp lang="en" system="Online-B"><p><seg id="1">Hi</seg><seg id="2">Fruit</seg></p>
  </hyp></doc>
<doc id="b" origlang="de"><src lang="de"><p><seg id="1">eins &lt; zwei</seg></p></src>
  <ref lang="en" translator="A"><p><seg id="1">1 &lt; 2</seg></p></ref></doc>
</collection></dataset>
"""
SGM_SOURCE = """<srcset setid="test" srclang="any">
<doc sysid="ref" docid="a" genre="news">
<title>Kein Segment</title>
<p>
<seg id="1">Guten <b>Tag</b></seg>
<seg id="2">&Auml;pfel & Birnen</seg>
</p>
</doc>
<!-- <seg id="9">alt</seg> -->
<doc sysid="ref" docid="b">
<seg id="1"> eins < zwei </seg>
</doc>
</srcset>
"""
SGM_TARGET = """<refset><DOC docid='a'><seg id=1>Good day</seg><seg id=2>
Apples &amp; pears
</seg></DOC><DOC docid='b'><seg id=1>1 &#60; 2</seg></DOC></refset>
"""
RECORDS = [{"source": source, "target": target} for source, target in PAIRS]
TSV = "".join(f"{source}\t{target}\n" for source, target in PAIRS)
SOURCES, TARGETS = ("".join(f"{pair[side]}\n" for pair in PAIRS) for side in (0, 1))


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def workbook(*sheets):
    book, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    for number, rows in enumerate(sheets, 1):
        sheet = book.create_sheet(f"Part {number}")
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def chat(source, target):
    return [{"role": "user", "content": source}, {"role": "assistant", "content": target}]


SAMPLES = {
    "p.tmx": TMX.encode(),
    "p.xlf": XLIFF_1.encode(),
    "p.xliff": XLIFF_2.encode(),
    "p.xml": WMT.encode(),
    "p.sgm": SGM_SOURCE.encode(),
    "p.json": json.dumps(RECORDS, indent=1, ensure_ascii=False).encode(),
    "chat.json": json.dumps([{"id": 1, "messages": chat(*pair)} for pair in PAIRS]).encode(),
    "p.xlsx": workbook([("source", "target"), *PAIRS]),
    "p.tsv.zst": pa.compress(TSV.encode(), "zstd", asbytes=True),
    "table.zip": zipped({"data/p.tsv": TSV, "README.md": "Hi", "__MACOSX/data/._p.tsv": "\0"}),
    "aligned.zip": zipped({"p.de": SOURCES, "p.en": TARGETS, "p.ids": "1\n2\n3\n"}),
    "p.de-en": TSV.replace("\t", " ||| ").encode(),
}
