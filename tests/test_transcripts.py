"""Each format gives the same utterances, however its file was saved."""

import csv
import json
import sys
from datetime import time, timedelta
from io import StringIO

import openpyxl
import pytest
from camera import srt
from hypothesis import given
from hypothesis import strategies as st

from babycl.core import UserError
from babycl.transcripts import read_transcript

SAID = [(1.25, 2.5, "Où est le café, chéri ?"), (3.0, 4.75, "It’s a duck")]
SEGMENTS = [{"start": a, "end": b, "text": f" {text}"} for a, b, text in SAID]
ELAN_SLOTS = "".join(
    f'<TIME_SLOT TIME_SLOT_ID="t{t}" TIME_VALUE="{t * 1000:.0f}"/>' for u in SAID for t in u[:2]
)
ELAN_ROWS = "".join(
    f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{a}" TIME_SLOT_REF1="t{a}" TIME_SLOT_REF2="t{b}">'
    f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>\n"
    for a, b, text in SAID
)
GRID = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n'
GRID += "xmin = 0\nxmax = 5\ntiers? <exists>\nsize = 1\nitem []:\n"
GRID += '    item [1]:\n        class = "IntervalTier"\n        name = "MOT"\n        xmin = 0\n        xmax = 5\n'
GRID += "        intervals: size = 2\n" + "".join(
    f'        intervals [{i}]:\n            xmin = {a}\n            xmax = {b}\n            text = "{text}"\n'
    for i, (a, b, text) in enumerate(SAID, 1)
)


def table(rows, delimiter=","):
    csv.writer(text := StringIO(), delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def with_commas(row):
    return [str(cell).replace(".", ",") for cell in row]


TOKENS = "token_id utterance_id utterance token_num token token_start_time token_end_time".split()
FILES = {
    "a.srt": srt(*SAID),
    "a.vtt": "WEBVTT\n\n" + srt(*SAID),
    "a.ass": "[Events]\n"
    + "".join(
        f"Dialogue: 0,0:00:{a:05.2f},0:00:{b:05.2f},Default,,0,0,0,,{t}\n" for a, b, t in SAID
    ),
    "whisper.json": json.dumps({"segments": SEGMENTS}, ensure_ascii=False),
    "babyview.json": json.dumps(SEGMENTS, ensure_ascii=False),
    "whisper.tsv": "start\tend\ttext\n"
    + "".join(f"{a * 1000:.0f}\t{b * 1000:.0f}\t{t}\n" for a, b, t in SAID),
    "plain.csv": table([["start", "end", "text"], *SAID]),
    "excel.CSV": table(
        [["Mardi, bain"], [], ["START", "End ", "Text"], *map(with_commas, SAID), ["", "", ""]], ";"
    ),
    "unicode.txt": table([["Onset", "Offset", "Utterance"], *SAID[::-1]], "\t"),
    "older.csv": table(
        [["utterance_no", "start_time", "end_time", "text"], *([i, *u] for i, u in enumerate(SAID))]
    ),
    "tokens.csv": table(
        [
            TOKENS,
            *(
                [0, i, t, 0, "x", *s]
                for i, (a, b, t) in enumerate(SAID)
                for s in [(a, a), ("", ""), (b, b)]
            ),
        ]
    ),
    "a.cha": "@Begin\n"
    + "".join(f"*MOT:\t{t} \x15{a * 1000:.0f}_{b * 1000:.0f}\x15\n" for a, b, t in SAID)
    + "@End\n",
    "a.eaf": f'<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT><TIME_ORDER>{ELAN_SLOTS}</TIME_ORDER>'
    f'<TIER TIER_ID="MOT" LINGUISTIC_TYPE_REF="speech">{ELAN_ROWS}</TIER></ANNOTATION_DOCUMENT>',
    "a.TextGrid": GRID,
}


def read(path, **options):
    return [(u.start, u.end, u.text.replace(" ,", ",")) for u in read_transcript(path, **options)]


@pytest.mark.parametrize("name", FILES)
def test_every_format_however_saved(name, tmp_path):
    for encoding, newline in [
        ("utf-8", "\n"),
        ("utf-8-sig", "\r\n"),
        ("utf-16", "\r\n"),
        ("cp1252", "\r"),
    ]:
        (tmp_path / name).write_bytes(FILES[name].replace("\n", newline).encode(encoding))
        assert read(tmp_path / name, encoding="cp1252") == SAID, encoding
    with pytest.raises(UserError, match=rf"{name}, line \d+: .*\ufffd.* --encoding"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    "cell", [float, lambda t: timedelta(seconds=t), lambda t: time(0, 0, int(t), int(t % 1 * 1e6))]
)
def test_workbooks(cell, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in [
        ["Tuesday"],
        [],
        ["Start", "End", "Text"],
        *([cell(a), cell(b), text] for a, b, text in SAID),
    ]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == SAID


def test_diarised_babyview(tmp_path):
    rows = [
        [0, 0, "Look", 0, "look", "00:00:07", "00:00:07", "FEM"],
        [1, 1, "Da", 0, "da", "00:00:09", "00:00:10", "KCHI"],
    ]
    (tmp_path / "a.csv").write_text(table([[*TOKENS, "speaker"], *rows]))
    assert read_transcript(tmp_path / "a.csv", drop_speakers=["KCHI"]) == [(7, 7, "Look", "FEM")]


@pytest.mark.parametrize("name", FILES)
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused_by_name(name, tmp_path_factory, data):
    text, path = FILES[name], tmp_path_factory.getbasetemp() / name
    a, length = (
        data.draw(st.integers(0, len(text))),
        data.draw(st.sampled_from([0, 1, 5, 30, 10**6])),
    )
    path.write_text(
        text[:a] + data.draw(st.text('",;\t\n[{<-:.9e\x00²', max_size=3)) + text[a + length :],
        "utf-8",
    )
    try:
        assert all(0 <= u.start <= u.end and u.text for u in read_transcript(path))
    except UserError as e:
        assert name in str(e) and "\n" not in str(e)


def test_a_textgrid_cut_short_is_refused(tmp_path):
    (tmp_path / "a.TextGrid").write_text(GRID[: GRID.index("        intervals [2]")], "utf-8")
    with pytest.raises(UserError, match="a.TextGrid"):
        read_transcript(tmp_path / "a.TextGrid")


def test_limits_and_missing_extras(tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as f:
        f.truncate(101 * 10**6)
    with pytest.raises(UserError, match="over 100 MB"):
        read_transcript(tmp_path / "huge.csv")
    monkeypatch.setitem(sys.modules, "pylangacq", None)
    with pytest.raises(UserError, match=r"a.cha needs babycl's annotations extra"):
        read_transcript(tmp_path / "a.cha")
