"""Keeps the notebooks' stored outputs small, and their answers folded. `make export` runs it."""

import base64
from io import BytesIO
from pathlib import Path

import nbformat
from PIL import Image

NBS = Path(__file__).parents[1] / "nbs"
WIDEST = 1100  # pixels


def encoded(image, kind, **how):
    file = BytesIO()
    image.save(file, kind, optimize=True, **how)
    return base64.b64encode(file.getvalue()).decode()


def shrink(output):
    "A plot suits a PNG with a palette, and a picture suits a JPEG. We keep the smaller."
    data = output.data
    image = Image.open(BytesIO(base64.b64decode(data["image/png"])))
    if image.mode == "P":  # done already
        return
    white = Image.new("RGBA", image.size, "white")
    image = Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    shown = output.metadata.get("image/png", {}).get("width", WIDEST)  # plots come at twice that
    image.thumbnail((min(1.2 * shown, WIDEST), image.height), Image.Resampling.LANCZOS)
    choices = {
        "image/png": encoded(image.quantize(256, Image.Quantize.FASTOCTREE), "PNG"),
        "image/jpeg": encoded(image, "JPEG", quality=80),
    }
    smaller = min(choices, key=lambda kind: len(choices[kind]))
    del data["image/png"]
    data[smaller] = choices[smaller]


def tidy(cell):
    directives = {line for line in cell.source.splitlines() if line.startswith("#|")}
    if directives & {"#| output: false", "#| exec_doc"}:  # not shown, or made with the site
        cell.outputs = []
    if "#| warning: false" in directives:
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    if "#| classes: answer" in directives:
        cell.metadata["jupyter"] = {"source_hidden": True}
    for output in cell.outputs:
        if "image/png" in output.get("data", {}):
            shrink(output)


def untidy():
    "Each notebook that needs it, tidied."
    for path in sorted(NBS.glob("**/[!_]*.ipynb")):
        if not path.parent.name.startswith("."):
            notebook = nbformat.read(path, 4)
            for cell in notebook.cells:
                if cell.cell_type == "code":
                    tidy(cell)
            if notebook != nbformat.read(path, 4):
                yield path, notebook


if __name__ == "__main__":
    for path, notebook in untidy():
        nbformat.write(notebook, path)
