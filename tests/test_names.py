"""A report and an exported model hold no name unless it is asked for. The lab's tables hold every word."""

import shutil

import pytest
from camera import film, scene, write

from babycl.evaluation import evaluate
from babycl.experiment import train
from babycl.prepare import prepare
from babycl.report.page import report
from babycl.running.export import save_model

ORDINARY = "duck mummy teddy daddy ball doggy".split()
WRITTEN = [
    "Look at the duck, Emma.",
    "Is that River's ball?",
    "Where's Mummy?",
    "Give it to Teddy.",
]
WRITTEN += ["Daddy has the doggy.", "Siobhan is here."]


def chat(sentences):
    head = (
        "@UTF8\n@Begin\n@Languages:\teng\n@Participants:\tCHI Sky Target_Child, MOT Mummy Mother\n"
    )
    lines = [
        f"*MOT:\t{text} . \x15{2000 * i}_{2000 * i + 1500}\x15\n"
        for i, text in enumerate(sentences)
    ]
    return head + "".join(lines) + "@End\n"


def table(sentences):
    rows = [f'{2 * i},{2 * i + 1.5},Mother,"{text}"' for i, text in enumerate(sentences)]
    return "\n".join(["start,end,speaker,text", *rows])


PLAIN = ["look at the duck emma", "sky has the ball", "mummy and teddy", "daddy doggy siobhan jack"]
CASES = {
    "capitals": ("csv", table(WRITTEN * 5), {"emma", "river", "siobhan"}),
    "no capitals": ("cha", chat(PLAIN * 7), {"emma", "sky", "siobhan", "jack"}),
}


@pytest.fixture(scope="module")
def three_days(tmp_path_factory):
    folder = tmp_path_factory.mktemp("days")
    for day in (1, 2, 3):
        film(folder / f"day{day}.mp4", 60, scene(day))
    return folder


@pytest.mark.parametrize("suffix, text, names", CASES.values(), ids=CASES)
def test_names_are_left_out_of_what_is_sent(
    suffix, text, names, three_days, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(three_days, "lab")
    for day in (1, 2, 3):
        write(tmp_path, {f"lab/day{day}.{suffix}": text})
    prepare("lab", "stream", fps=1, size=16)
    train("stream", "run", preset="tiny", segment_seconds=10, k=1, snapshots=3, device="cpu")
    capsys.readouterr()

    assert set(save_model("run", "model")["without"]) == names
    assert set(report("run", "stream", "report.html")["without"]) == names
    said = capsys.readouterr().err
    assert all(name in said for name in names) and "--keep" in said
    for path in [
        *tmp_path.glob("model/*"),
        *tmp_path.glob("report_figures/*"),
        tmp_path / "report.html",
    ]:
        assert not [name for name in ("emma", "siobhan") if name.encode() in path.read_bytes()]
    assert set(ORDINARY) <= set((tmp_path / "model/vocab.txt").read_text().split())
    assert "duck" in (tmp_path / "report.html").read_text()

    assert set(save_model("run", "model", "duck", keep="Emma")["without"]) == names ^ {
        "duck",
        "emma",
    }
    report("run", "stream", "report.html", keep="Emma")
    assert "emma" in (tmp_path / "report.html").read_text()
    evaluate("run", words="stream", out=True)
    assert all(f"\n{name}," in (tmp_path / "run/eval/words.csv").read_text() for name in names)
