"""The Python and the commands in the README and the guides run, on small made-up files.

Code cells are run with their notebooks. This runs the fenced blocks, a page at a time and in order.
"""

import ast
import json
import re
import shutil
import signal
import subprocess
from contextlib import chdir
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from camera import film, srt, write
from result_tables import lead_figure, leads, refreshed, verdict

from babycl.cli import app, main
from babycl.compare.settings import grid
from babycl.compare.sweeps import SWEEPS
from babycl.config import Config, make_config
from babycl.flags import parse
from babycl.methods import METHODS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("nbs/guides/[!_]*.ipynb"))]
WORDS = "ball", "cup", "duck", "car"

# These pages begin with videos alone. The others go on from where your_data ends.
FROM_VIDEOS = "your_data", "no_transcripts", "report"

# Added to each command, to make it quick. Of a flag that is given twice, the last counts.
TINY = "--preset tiny --device cpu --k 1 --segment_seconds 10"
SHRINK = {
    "train": TINY,
    "demo": f"{TINY} --hours 0.06 --snapshots 2",
    "study": f"{TINY} --folds 2 --snapshots 2",
    "compare": f"{TINY} --seeds 1",
}
SHRINK_SWEEP = (
    "--preset tiny --device cpu --seeds 1 --stop_after 1"  # plans every run, and begins one
)

# A command that matches one of these is only checked: it is parsed, and its options are validated.
NOT_RUN = {
    r"--cluster slurm": "needs a Slurm queue",
    r"^torchrun": "needs four GPUs; test_distributed runs it on a CPU",
    r"hf:|timm:": "downloads weights",
    r"\.ckpt": "needs CVCL's published weights",
    r"streams/ada": "films two playrooms; the slow tests run the same study from Python",
    r"^babycl bench": "takes an hour, and only measures speed",
    r"^papermill": "test_notebooks and test_plugins run these notebooks through papermill",
    r"^make (?!demo)": "installs packages, or runs these tests",
}


def prose(page):
    if page.suffix == ".md":
        return page.read_text("utf-8")
    cells = json.loads(page.read_bytes())["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


def blocks(page):
    "Each fenced block's language and text."
    return re.findall(r"(?ms)^``` ?(\w*)\n(.*?)^```$", prose(page))


def commands(script, printed=""):
    """The words of each command, as bash reads them. Nothing is run: each program only says how it
    was called, and `python` prints `printed`."""
    stand_ins = r"""
    note() { printf '%s\t' "$@" >&2; echo >&2; }
    for program in babycl torchrun papermill make; do eval "$program() { note $program \"\$@\"; }"; done
    python() { note python "$@"; echo "$0"; }
    exec() { "$@"; }
    cd() { :; }
    PATH=
    """
    done = subprocess.run(
        ["bash", "-euf", "-c", stand_ins + script, str(printed)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return [line.split("\t")[:-1] for line in done.stderr.splitlines()]


def check_babycl(words):
    given = parse(app, words).keywords
    if words[0] not in SHRINK:
        return
    options = {name: value for name, value in given.items() if name in Config.model_fields}
    options.pop("init", None)  # whose statistics would be fetched
    assert given.get("sweep") in (None, *SWEEPS)
    methods = given.get("methods", options.get("method", "babycl")).split(",")
    settings = grid({method: {"method": method} for method in methods}, given.get("vary", ""))
    for setting in settings.values():
        make_config(**options | setting)


def check(program, *words):
    if program == "babycl":
        check_babycl(words)
    elif program == "torchrun":
        check_babycl(words[words.index("babycl.cli") + 1 :])
    elif program == "papermill":
        names = {name for flag, name in zip(words, words[1:]) if flag == "-p"}
        cells = json.loads((ROOT / "nbs" / words[0]).read_bytes())["cells"]
        [cell] = [cell for cell in cells if "parameters" in cell["metadata"].get("tags", [])]
        assert names <= {line.split(" = ")[0] for line in cell["source"]}
    elif program == "make":
        assert re.search(rf"(?m)^{words[0]}:", (ROOT / "Makefile").read_text())
    else:
        imports = [line for line in ast.parse(words[1]).body if isinstance(line, ast.ImportFrom)]
        exec(ast.unparse(imports), {})


def run(shell, program, *words):
    if program == "python":
        exec(words[1], {})
        return
    more = SHRINK_SWEEP if "--sweep" in words else SHRINK.get(words[0], "")
    words = [*words, *more.split()]  # `make demo` is `babycl demo`
    if "--plugin" in words:  # which would leave its methods in this process
        shell("babycl", *words)
    else:
        main(words)


@pytest.fixture(scope="module")
def lab(room, tmp_path_factory):
    "What the guides take a reader to have. Every video has a transcript, so Whisper is not fetched."
    folder = tmp_path_factory.mktemp("lab")
    random = np.random.default_rng(0)
    pictures = random.integers(0, 256, (len(WORDS), 32, 32, 3), np.uint8)
    hiss = 16000, random.integers(-99, 99, 16000 * 40, np.int16)
    said = [(t, t + 1, f"a {word}") for t, word in zip(range(0, 40, 2), cycle(WORDS))]
    for day in range(1, 5):
        video = folder / f"videos/day{day}.mp4"
        film(video, 40, lambda t, day=day: pictures[int(t // 2) % 4] // day, sound=hiss)
        video.with_suffix(".srt").write_text(srt(*said))
    for word in WORDS:
        shutil.copytree(room.dev / word, folder / "pictures" / word)
    write(folder, {"wordbank.csv": "definition,aoa\nball,14\ncup,18\nduck,17\ncar,16\n"})
    return folder


@pytest.fixture(scope="module")
def lab_with_a_run(lab, tmp_path_factory):
    folder = shutil.copytree(lab, tmp_path_factory.mktemp("lab") / "later")
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr(signal, "signal", lambda *args: None)
        main("prepare videos streams/mine".split())
        main(f"train streams/mine runs/first --holdout {TINY}".split())
        main(["frames", "streams/mine", "--run", "runs/first", "--out", "test", "--word", *WORDS])
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.stem)
def test_a_page_runs(page, room, request, shell, tmp_path, monkeypatch):
    start = request.getfixturevalue("lab" if page.stem in FROM_VIDEOS else "lab_with_a_run")
    shutil.copytree(start, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(signal, "signal", lambda *args: None)  # leave pytest its Ctrl-C

    names, script, done = {}, "", 0
    for language, text in blocks(page):
        assert language in ("python", "sh", "r", ""), f"this test cannot run {language}"
        file = re.match(r"# (\w+\.py)\n", text)
        if file:
            Path(file[1]).write_text(text)
        elif language == "python":
            exec(text, names)
        elif language == "sh":
            script += text  # a block may use the variables of an earlier one
            for words in commands(script, printed=room.dev)[done:]:
                done += 1
                line = " ".join(words)
                print(f"$ {line}")
                if any(re.search(pattern, line) for pattern in NOT_RUN):
                    check(*words)
                else:
                    run(shell, *words)


def test_each_reason_not_to_run_is_still_needed():
    scripts = [text for page in PAGES for language, text in blocks(page) if language == "sh"]
    lines = [" ".join(words) for words in commands("".join(scripts))]
    for pattern, reason in NOT_RUN.items():
        assert any(re.search(pattern, line) for line in lines), reason


def test_the_flags_that_the_docs_mention_exist():
    arguments = [app[name].assemble_argument_collection() for name in app if name[0] != "-"]
    flags = {argument.name for some in arguments for argument in some} | set(app)
    flags.add("--nnodes")  # torchrun's
    for page in [ROOT / "README.md", *ROOT.glob("nbs/*.ipynb"), *ROOT.glob("nbs/[gr]*/*.ipynb")]:
        spans = re.findall(r"`((?:--|babycl )[^`\n]*)`", prose(page))
        assert set(re.findall(r"--\w+", " ".join(spans))) <= flags, page.name


def test_the_pages_and_the_readme_show_the_stored_results():
    stale = [path.name for path, text in refreshed() if text != path.read_text("utf-8")]
    assert not stale, "run `make results`"


def test_the_readme_has_the_front_pages_words():
    def words(page):
        "What follows the example, less the markup that Quarto changes."
        text = prose(page).split("## Limits")[1].replace("](nbs/", "](")
        return re.findall(r"\w+", text)

    assert words(ROOT / "README.md") == words(ROOT / "nbs/index.ipynb"), "run `make readme`"


@pytest.mark.parametrize(
    "scores, cell, said",
    [
        ([0.59, 0.60, 0.61], "**+10.0 ± 2.5**", "ahead"),  # t is 4.303, and the deviation 1 point
        ([0.39, 0.40, 0.41], "**-10.0 ± 2.5**", "behind"),
        ([0.51, 0.52, 0.53], "+2.0 ± 2.5", "no difference shown"),
        ([0.9], "+40.0", "no difference shown"),
    ],
)
def test_a_difference_is_claimed_only_where_its_interval_clears_zero(scores, cell, said):
    rows = [
        dict(setting=setting, measure="4AFC", seed=seed, score=score)
        for setting, each in {"new": scores, "old": [0.5] * 3}.items()
        for seed, score in enumerate(each)
    ]
    lead = leads(rows, ("new", "old"))["4AFC"]
    assert (lead_figure(lead).split(), verdict(lead)) == (cell.split(), said)


def test_the_guide_to_the_methods_has_a_line_for_each():
    described = re.findall(r"(?m)^\| `([\w-]+)` \|", prose(ROOT / "nbs/guides/which_method.ipynb"))
    assert set(described) == {name for name, method in METHODS.items() if not method.code}
