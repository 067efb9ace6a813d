"""Writes the results' tables and verdicts from the scores in nbs/guides/results.

`make results` runs this file. On each page, what lies between `<!-- results: NAME -->` and
`<!-- end -->` is replaced by the block of that name, and the rest is kept.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import nbformat

from babycl.compare.intervals import COSTS, aligned, differences, summarize

ROOT = Path(__file__).parents[1]
DATA = ROOT / "nbs/guides/results"
PAGES = "nbs/guides/results.ipynb", "nbs/guides/which_method.ipynb", "nbs/index.ipynb", "README.md"
BLOCK = re.compile(r"(?s)<!-- results: ([\w ]+) -->.*?<!-- end -->")

Row = dict[str, Any]
Pair = tuple[str, str]  # Two settings, of which the second is taken from the first

# What the pages call each value of `stream` and of `setting`, in the order that they show them.
REAL = {
    "captions-all": "Captions",
    "captions-sparse": "Sparse captions",
    "kitchens": "Kitchens",
    "table": "Table video",
}
STAGED = {"photo": "Centred toys", "anywhere": "Off-centre toys", "playroom": "Playroom"}
STREAMS = REAL | STAGED
METHODS = {
    "babycl-plus": "BabyCL+",
    "babycl-locate": "BabyCL-locate",
    "babycl": "BabyCL",
    "cl-cvcl": "CL-CVCL",
    "cvcl-onepass": "One-pass CVCL",
    "cvcl-offline": "Offline CVCL",
    "cvcl-offline+": "Offline CVCL+",
}

# The front page has fewer streams, and says what each is.
HEADLINES = {
    "captions-all": "Real photographs, each with a person's sentence",
    "captions-sparse": "The same, mostly in silence",
    "kitchens": "Real head-camera frames of cooks",
    "table": "Real head-camera video of one cook",
    "photo": "Staged photographs of toys",
    "playroom": "A generated playroom",
}

METHOD_PAIRS = [
    ("BabyCL+", "Offline CVCL"),
    ("BabyCL+", "Offline CVCL+"),
    ("BabyCL+", "BabyCL"),
    ("BabyCL-locate", "BabyCL+"),
    ("BabyCL", "CL-CVCL"),
]
BABYCL_PAIRS = [
    ("BabyCL", "One-pass CVCL"),
    ("BabyCL", "CL-CVCL"),
    ("BabyCL", "BabyCL k=4"),
    ("BabyCL", "Offline CVCL"),
]
STORYBOARD_PAIRS = [
    ("SimCLR, 10k", "SimCLR, no replay"),
    ("SimSiam, 10k", "SimSiam, no replay"),
    ("SimCLR + Storyboard, 10k", "SimCLR, 10k"),
    ("SimSiam + Storyboard, 10k", "SimSiam, 10k"),
    ("SimCLR + Storyboard, 10k", "TC, 10k"),
    ("SimCLR + Storyboard, 10k", "Osiris, 10k"),
]


def read(name: str) -> list[Row]:
    with open(DATA / f"{name}.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_scores(name: str) -> list[Row]:
    "A file in the layout of `compare`'s scores.csv, which may also have a column `stream`."
    rows = []
    for row in read(name):
        if "stream" in row and row["stream"] not in STREAMS:
            raise ValueError(f"{name}.csv has a stream {row['stream']}. Use {', '.join(STREAMS)}.")
        names = dict(
            stream=row.get("stream"),
            setting=METHODS.get(row["setting"], row["setting"]),
            measure=row["measure"],
        )
        costs = {cost: int(row[cost]) if row[cost] else None for cost in COSTS}
        rows.append(names | costs | dict(seed=int(row["seed"]), score=float(row["score"])))

    cells = Counter((row["stream"], row["setting"], row["measure"], row["seed"]) for row in rows)
    for cell, count in cells.items():
        if count > 1:
            raise ValueError(f"{name}.csv has {count} scores for {cell}. Keep one.")
    return rows


def by_stream(rows: list[Row], titles: dict[str, str], measure: str = "4AFC") -> list[Row]:
    "The rows of one measure, renamed so that each of these streams makes a column."
    return [
        row | dict(measure=title)
        for stream, title in titles.items()
        for row in rows
        if (row["stream"], row["measure"]) == (stream, measure)
    ]


def distinct(rows: Iterable[Row], key: str) -> list[Any]:
    return list(dict.fromkeys(row[key] for row in rows))


def figure(found: Row | None, sign: str = "") -> str:
    "The mean and half its interval, in per cent. One seed has no interval."
    if found is None:
        return ""
    mean = f"{100 * found['mean']:{sign}.1f}"
    if found["high"] is None:
        return mean
    half = f"{100 * (found['high'] - found['mean']):.1f}"
    return f"{mean}\N{NBSP}±\N{NBSP}{half}"  # so that a narrow column does not break it


def leads(rows: list[Row], pair: Pair) -> dict[str, Row]:
    "For each measure, the first setting's score less the second's, seed by seed."
    first, second = pair
    return {gap["measure"]: gap for gap in differences(rows, second) if gap["setting"] == first}


def verdict(lead: Row) -> str:
    if lead["low"] is not None and lead["low"] > 0:
        return "ahead"
    if lead["high"] is not None and lead["high"] < 0:
        return "behind"
    return "no difference shown"


def lead_figure(lead: Row | None) -> str:
    "Bold where the interval clears zero."
    text = figure(lead, "+")
    return f"**{text}**" if lead and verdict(lead) in ("ahead", "behind") else text


def table(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    "A line with no figure is left out, and so is a column."
    lines = [line for line in lines if any(line[1:])]
    if not lines:
        return ""
    columns = [column for column in zip(headings, *lines) if any(column[1:])]
    headings, *lines = zip(*columns)
    return aligned([headings, [":--"] + ["--:"] * (len(headings) - 1), *lines])


def stored_table(name: str) -> str:
    "A file that holds a finished table."
    rows = read(name)
    return table(list(rows[0]), [list(row.values()) for row in rows])


def seed_counts(summary: Iterable[Row]) -> str:
    counts = sorted({row["seeds"] for row in summary})
    return " or ".join(map(str, counts))


def score_table(rows: list[Row], order: Iterable[str] = ()) -> str:
    "A line for each setting, those of `order` first, and a column for each measure."
    summary = summarize(rows)
    cells = {(row["setting"], row["measure"]): row for row in summary}
    measures = distinct(rows, "measure")
    lines = [
        [setting, *(figure(cells.get((setting, measure))) for measure in measures)]
        for setting in dict.fromkeys([*order, *distinct(rows, "setting")])
    ]
    seeds = [seed_counts(row for row in summary if row["measure"] == name) for name in measures]
    return table(["Per cent right", *measures], [*lines, ["*Seeds*", *seeds]])


def lead_table(rows: list[Row], pairs: dict[str, Pair], heading: str) -> str:
    measures = distinct(rows, "measure")
    lines = []
    for name, pair in pairs.items():
        found = leads(rows, pair)
        lines.append([name, *(lead_figure(found.get(measure)) for measure in measures)])
    return table([heading, *measures], lines)


def scores_and_leads(rows: list[Row], pairs: list[Pair], order: Iterable[str] = ()) -> str:
    named = {f"{first} over {second}": (first, second) for first, second in pairs}
    return f"{score_table(rows, order)}\n\n{lead_table(rows, named, 'Lead in points')}".strip()


def ablation_table(rows: list[Row]) -> str:
    "Each setting against BabyCL+ as it is."
    pairs = {setting: (setting, "BabyCL+") for setting in distinct(rows, "setting")}
    changes = lead_table(rows, pairs, "Change in points")
    if not changes:
        raise ValueError("ablation.csv needs rows for babycl-plus, and others to set against it.")
    return f"{changes}\n\nEach figure is over {seed_counts(summarize(rows))} seeds."


def cost_table(rows: list[Row]) -> str:
    spent = {row["setting"]: row for row in summarize(rows)}
    lines = [
        [name, *(f"{spent[name][cost]:,}" if spent[name][cost] else "" for cost in COSTS)]
        for name in METHODS.values()
        if name in spent
    ]
    return table(["Mean of a run", "Updates", "Images", "Frames held"], lines)


def headline_table(rows: list[Row]) -> str:
    "A line for each stream."
    shown = "BabyCL", "BabyCL+", "Offline CVCL"
    cells = {(row["setting"], row["measure"]): row for row in summarize(rows)}
    found = leads(rows, ("BabyCL+", "Offline CVCL"))
    lines = []
    for stream in distinct(rows, "measure"):
        scores = [figure(cells.get((name, stream))) for name in shown]
        lines.append([stream, *scores, verdict(found[stream]) if stream in found else ""])
    return table(["Stream", *shown, "BabyCL+ against offline"], lines)


def verdict_table(rows: list[Row]) -> str:
    "The leads in words, with a line for each pair of methods."
    streams = distinct(rows, "measure")
    lines = []
    for first, second in METHOD_PAIRS:
        verdicts = {name: verdict(lead) for name, lead in leads(rows, (first, second)).items()}
        places = [
            ", ".join(stream for stream in streams if verdicts.get(stream) == kind)
            for kind in ("ahead", "behind", "no difference shown")
        ]
        if any(places):
            lines.append([f"{first} against {second}", *places])
    headings = ["Methods", "Ahead on", "Behind on", "No difference shown on"]
    return aligned([headings, [":--"] * len(headings), *lines])


def blocks() -> dict[str, str]:
    methods = read_scores("methods")
    pointing = by_stream(methods, STREAMS, "Pointing")
    return {
        "headlines": headline_table(by_stream(methods, HEADLINES)),
        "verdicts": verdict_table(by_stream(methods, STREAMS)),
        "real": scores_and_leads(by_stream(methods, REAL), METHOD_PAIRS, METHODS.values()),
        "staged": scores_and_leads(by_stream(methods, STAGED), METHOD_PAIRS, METHODS.values()),
        "costs": cost_table(by_stream(methods, {"photo": "4AFC"})),
        "pointing": score_table(pointing, METHODS.values()),
        "ablation": ablation_table(by_stream(read_scores("ablation"), STREAMS)),
        "speech": score_table(read_scores("speech")),
        "study": stored_table("study"),
        "babycl": scores_and_leads(read_scores("babycl"), BABYCL_PAIRS),
        "storyboard": scores_and_leads(read_scores("storyboard"), STORYBOARD_PAIRS),
        "frozen": stored_table("frozen"),
    }


def refreshed() -> Iterator[tuple[Path, str]]:
    "Each page's path, and its text as it should be."
    made = blocks()

    def filled(text: str) -> str:
        return BLOCK.sub(
            lambda m: f"<!-- results: {m[1]} -->\n\n{made[m[1]]}\n\n<!-- end -->", text
        )

    for page in PAGES:
        path = ROOT / page
        text = path.read_text("utf-8")
        if not BLOCK.search(text):
            raise ValueError(f"{page} has no block of results. Put its two comments back.")
        if path.suffix == ".md":
            yield path, filled(text)
        else:
            notebook = nbformat.reads(text, 4)
            for cell in notebook.cells:
                cell.source = filled(cell.source)
            yield path, f"{nbformat.writes(notebook)}\n"


if __name__ == "__main__":
    for path, text in refreshed():
        path.write_text(text, "utf-8")
