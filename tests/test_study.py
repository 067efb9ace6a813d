"""A study of two made-up children in two conditions finds what was built into them."""

import json
import math
import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from colours import COLOURS, FILLERS, STUDY, paint, table

from babycl.core import UserError
from babycl.evaluation import evaluate
from babycl.prepare import prepare
from babycl.study import study

# In the second child's home, half of the colours go by each other's names.
SHARED, SWAPPED = list(COLOURS)[:6], list(COLOURS)[6:]
LOOKS = COLOURS | {name: COLOURS[other] for name, other in zip(SWAPPED, SWAPPED[3:] + SWAPPED[:3])}
VARY = "drop_words=blue+Emma,none"  # Emma is named in every pink scene
PLAIN, ALTERED = "cl-cvcl drop_words=none", "cl-cvcl drop_words=[name1]+blue"


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    lab = tmp_path_factory.mktemp("lab")
    paint(lab / "streams/quilla")
    paint(lab / "streams/zephyrine", "joneses", seed=1, looks=LOOKS)
    found = study(lab / "streams", lab / "study", vary=VARY, **STUDY)
    return SimpleNamespace(streams=lab / "streams", folder=lab / "study", found=found)


def rows_of(studied, name, **cells):
    return [row for row in table(studied.folder / f"{name}.csv") if cells.items() <= row.items()]


def words_of(studied, name, **cells):
    return {row["word"]: row for row in rows_of(studied, name, **cells)}


def test_it_finds_the_words_that_predict_the_scene(studied):
    words = words_of(studied, "words", child="quilla", setting=PLAIN)
    learned = {word for word, row in words.items() if row["learned"] == "1"}
    assert len(learned) >= 10 and learned <= set(COLOURS)
    assert words["secretly"]["verdict"] == "too little evidence"  # no foil lacks it
    assert set(words["yum"]["rides_on"].split()) == {"red", "green"}
    assert all(words[word]["trials"] == words[word]["heard"] for word in learned)
    for row in words.values():
        assert bool(row["learned_hours"]) != bool(row["no_age"])
        assert row["no_age"] or float(row["first_heard_hours"]) < float(row["learned_hours_low"])
    assert sum(bool(row["learned_hours"]) for row in words.values()) >= 5


@pytest.mark.parametrize("child", ["quilla", "zephyrine"])
def test_a_word_that_is_left_out_is_tested_alike_and_not_learned(child, studied):
    plain, altered = (words_of(studied, "words", child=child, setting=x) for x in (PLAIN, ALTERED))
    assert {w: row["trials"] for w, row in plain.items()} == {
        w: row["trials"] for w, row in altered.items()
    }
    blue = altered["blue"]
    assert (blue["verdict"], blue["heard"], blue["first_heard_hours"]) == ("not learned", "0", "")
    assert plain["blue"]["learned"] == "1" and blue["drop_words"] == "[name1]+blue"
    assert sum(row["learned"] == "1" for row in altered.values()) >= 7

    gaps = words_of(studied, "differences", child=child)
    assert {(row["setting"], row["against"]) for row in gaps.values()} == {(ALTERED, PLAIN)}
    assert float(gaps["blue"]["high"]) < -0.3


def test_children_are_the_unit_of_what_is_pooled(studied):
    own = rows_of(studied, "words", setting=PLAIN, word="yum")
    a, b = (float(row["accuracy"]) for row in own)
    between = 12.706 * abs(a - b) / 2  # Student's t, for two
    within = math.hypot(*(float(row["high"]) - float(row["low"]) for row in own)) / 4
    pooled = words_of(studied, "shared_words", setting=PLAIN)["yum"]
    assert float(pooled["accuracy"]) == pytest.approx((a + b) / 2)
    low = max(0, (a + b) / 2 - max(between, within))
    assert float(pooled["low"]) == pytest.approx(low, abs=1e-3)

    learned = [
        set(words_of(studied, "words", child=child, setting=PLAIN, learned="1"))
        for child in ("quilla", "zephyrine")
    ]
    assert set(studied.found["learned"][PLAIN]) == learned[0] & learned[1]
    assert "over 2 children" in studied.found["findings"][-1]
    assert len(rows_of(studied, "orders")) == 2 and len(rows_of(studied, "children")) == 4


def test_a_model_knows_in_another_home_only_the_words_that_the_two_share(studied, tmp_path):
    run, other = studied.found["runs"][1], studied.streams / "zephyrine"
    found = evaluate(run, words=other, choices=2, out=tmp_path)["words"]
    assert found["chance"] == 0.5 and not found["own_stream"]
    words = {row["word"]: row for row in table(tmp_path / "words.csv")}
    assert all(float(words[word]["accuracy"]) > 0.85 for word in SHARED)
    assert sum(float(words[word]["accuracy"]) for word in SWAPPED) / len(SWAPPED) < 0.6
    assert not any(row["heard"] or row["learned_hours"] for row in words.values())

    for cell in rows_of(studied, "transfer", setting=PLAIN):
        least, most = (0.75, 1) if cell["child"] == cell["tested_on"] else (0.35, 0.7)
        assert least < float(cell["accuracy"]) <= most


def test_its_own_recordings_are_never_taken_for_another_childs(studied, tmp_path):
    again = paint(tmp_path, looks={name: (r, g, b + 1) for name, (r, g, b) in COLOURS.items()})
    with pytest.raises(UserError, match="as they were prepared before"):
        evaluate(studied.found["runs"][0], words=again)


def test_no_name_is_in_what_is_sent(studied):
    assert studied.found["children"] == {"Child 1": "quilla", "Child 2": "zephyrine"}
    page = (studied.folder / "report.html").read_text("utf-8").lower()
    figures = [path.read_text("utf-8").lower() for path in studied.folder.glob("report_*/*")]
    for text in [re.sub(r"base64,[^\"]*", "", page), *figures]:
        assert not re.search("emma|quilla|zephyrine|smiths|joneses", text)
    for path in studied.folder.glob("*.csv"):
        assert not re.search("emma|smiths", path.read_text("utf-8-sig").lower())


def test_it_carries_on_with_fewer_children_and_says_what_is_left(studied, tmp_path, capsys):
    folder = shutil.copytree(studied.folder, tmp_path / "study")
    other = studied.streams / "zephyrine"
    evaluate(folder / "runs" / Path(studied.found["runs"][1]).name, words=other, out=True)
    found = study(studied.streams / "quilla", folder, choices=2, **STUDY)
    assert "3 runs: 3 folds of 1 setting, at the tiny preset. Left to finish: 0." in (
        capsys.readouterr().err
    )
    assert found["findings"][0].startswith("cl-cvcl learned")
    assert {(r["child"], r["chance"]) for r in table(folder / "words.csv")} == {("quilla", "0.5")}
    assert not [*folder.glob("transfer.csv"), *folder.glob("report_figures/child2*")]
    page = (folder / "report.html").read_text("utf-8")
    assert "zephyrine" not in page
    assert "guessing scores 50 %" in page and not re.search(r"\b(25|40) %", page)

    assert not study(studied.streams, folder, stop_after=1, **STUDY | dict(k=3))["finished"]
    assert re.search(r"6 runs.* for 2 children.* about \d+ minute", capsys.readouterr().err)


@pytest.mark.parametrize(
    "children, options, message",
    [
        (["quilla", "zephrine"], {}, "Did you mean .*zephyrine"),
        (["quilla", "quilla"], {}, "not two children"),
        (["."], {"vary": "drop_words=none,bleu"}, "Did you mean blue"),
        (["."], {"speakers": "MOM"}, "Did you mean MOT"),
        (["."], {"without": "yelow"}, "Did you mean yellow"),
        (["."], {"choices": 1}, "choices cannot be 1"),
    ],
)
def test_a_slip_is_refused_before_anything_is_made(children, options, message, studied, tmp_path):
    with pytest.raises(UserError, match=message):
        study([studied.streams / name for name in children], tmp_path / "out", **STUDY | options)
    assert not (tmp_path / "out").exists()


def test_a_withdrawal_by_one_child_reaches_the_study(videos, stream, tmp_path, shell):
    shutil.copytree(stream, tmp_path / "mine")
    paint(tmp_path / "other")
    flags = "--preset tiny --device cpu --k 1 --folds 2 --snapshots 2 --hours 0.1 --methods cl-cvcl"
    done = shell("babycl", "study", "other", "mine", *flags.split(), "--keep_words", *FILLERS)
    assert json.loads(done.stdout)["finished"] and (tmp_path / "study/transfer.csv").exists()

    (tmp_path / "manifest.csv").write_text("file,exclude\nmonth06.mp4,0:20-0:45\n")
    prepare(videos, tmp_path / "mine", manifest=tmp_path / "manifest.csv")
    left = [path for path in (tmp_path / "study").rglob("*") if "runs" not in path.parts]
    assert [path.name for path in left if path.is_file()] == [".gitignore"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width, media", [(390, "screen"), (1280, "screen"), (680, "print")])
def test_nothing_is_cut_off_in_a_browser(width, media, studied, tmp_path):
    "In print, the page is as wide as A4 less its margins."
    page = (studied.folder / "report.html").read_text("utf-8")
    if media == "print":
        page = page.replace("@media print", "@media all")
    measure = """<script>
        onbeforeprint();
        const edge = document.documentElement.clientWidth;
        const cut = [...document.querySelectorAll("table, td, th, img, svg[role], p")].filter(each =>
          each.getBoundingClientRect().right > edge || each.scrollWidth > each.clientWidth + 1);
        parent.postMessage(`${edge} wide, ${cut.length} cut of ${document.querySelectorAll("td").length}`, "*");
    </script>"""
    (tmp_path / "page.html").write_text(page + measure, "utf-8")
    (tmp_path / "frame.html").write_text(
        "<script>onmessage = event => document.title = event.data</script>"
        f'<iframe src="page.html" width="{width}" height="800" scrolling="no"></iframe>'
    )
    flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync
        --disable-background-networking --disable-component-update --virtual-time-budget=5000""".split()
    flags += [f"--user-data-dir={tmp_path / 'profile'}"] + ["--no-sandbox"] * (os.geteuid() == 0)
    command = ["chromium", *flags, "--dump-dom", (tmp_path / "frame.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert re.search(rf"{width} wide, 0 cut of \d\d\d", dom), dom
