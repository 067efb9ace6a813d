"""Writes the experiment notebooks' parameters from the config and the registry of evaluations.

`make export` runs this file. What follows a cell's marker line is replaced, and the rest is kept.
"""

import textwrap
from dataclasses import fields
from pathlib import Path

import nbformat
from fastcore.docments import docments

from babycl.compare.settings import MEASURES
from babycl.config import Config
from babycl.eval.registry import EVALUATIONS, Settings
from babycl.options import RunningOptions

NBS = Path(__file__).parents[1] / "nbs"
MARKER = "# The rest is written by `make export`."


def assignments(helps):
    "A line for each name, with its help cut to fit."
    lines = []
    for name, about in helps.items():
        if "=" in about:  # papermill cannot read a line that has two
            lines += [f"# {textwrap.shorten(about, 98, placeholder=' ...')}", f"{name} = None"]
            continue
        start = f"{name} = None  # "
        lines.append(start + textwrap.shorten(about, 100 - len(start), placeholder=" ..."))
    return "\n".join(lines)


def options():
    names = sorted(Config.model_fields, key=lambda name: name in RunningOptions.model_fields)
    return assignments({name: Config.model_fields[name].description for name in names})


def evaluations():
    paths = {name: evaluation.about for name, evaluation in EVALUATIONS.items()}
    settings = {field.name: docments(Settings)[field.name] for field in fields(Settings)}
    return f"{assignments(paths)}\n\n{assignments(settings)}"


def benchmarks():
    helps = {measure.benchmark: "that dataset, for a sweep" for measure in MEASURES.values()}
    helps |= {name: EVALUATIONS[name].about for name in helps if name in EVALUATIONS}
    return assignments(helps)


def refreshed():
    "Each notebook's path, and the notebook as it should be."
    makers = {"10_train": options, "11_evaluate": evaluations, "12_compare": benchmarks}
    for name, make in makers.items():
        path = NBS / f"{name}.ipynb"
        notebook = nbformat.read(path, 4)
        [cell] = [cell for cell in notebook.cells if MARKER in cell.source]
        cell.source = f"{cell.source.split(MARKER)[0]}{MARKER}\n{make()}"
        yield path, notebook


if __name__ == "__main__":
    for path, notebook in refreshed():
        if notebook != nbformat.read(path, 4):
            nbformat.write(notebook, path)
