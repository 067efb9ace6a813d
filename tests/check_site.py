"""Checks a built site: links and anchors lead somewhere, none is nested, pictures have alt text,
nothing loads from elsewhere, the code that is shown has its imports, and a search finds its page."""

import ast
import json
import re
import subprocess
import sys
from functools import cache
from html import unescape
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

NBS = Path(__file__).parents[1] / "nbs"

# What a reader types, and the page that must be among the first three.
SEARCHES = {
    "withdraw consent": "guides/privacy.html",
    "delete a participant's data": "guides/privacy.html",
    "withd": "guides/privacy.html",
    "Which method should I use?": "guides/which_method.html",
    "add a loss": "guides/own_method.html",
    "custom replay buffer": "guides/own_method.html",
    "How do I use my own videos?": "guides/your_data.html",
    "transcribe audio": "guides/no_transcripts.html",
    "train on multiple GPUs": "guides/cluster.html",
    "use a pretrained backbone": "guides/other_models.html",
    "age of aquisition": "development.html",  # misspelt
    "evaluate CLIP": "guides/other_models.html",
    "install": "index.html",
    "k": "reference/options.html",
    "babycl train": "reference/commands.html",
}


@cache
def tags(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page.read_text("utf-8"))
    return found


def problems(site):
    for page in sorted(site.rglob("*.html")):
        if re.search(r"\]\(/[\w/]+\.html", page.read_text("utf-8")):
            yield f"{page.name} has a link within a link. nbdev links a name in backticks by itself: drop them."
        for tag, attributes in tags(page):
            link = attributes.get("href") or attributes.get("src") or ""
            url = urlsplit(link)
            if tag == "img" and not attributes.get("alt"):
                yield f"{page.name} has no alt text for {link[:60]}. Give its cell a `#| fig-alt:`."
            if url.netloc and tag != "a":
                yield f"{page.name} loads {link}"
            if url.scheme or url.netloc:
                continue
            folder = site if url.path.startswith("/") else page.parent
            target = (folder / unquote(url.path).lstrip("/")).resolve() if url.path else page
            if (
                not target.exists()
                or url.fragment
                and url.fragment not in {a.get("id") for _, a in tags(target)}
            ):
                yield f"{page.name} links to {link}"


def imported(code):
    imports = [line for line in code.body if isinstance(line, ast.Import | ast.ImportFrom)]
    return {alias.asname or alias.name.split(".")[0] for line in imports for alias in line.names}


def hidden_imports(site):
    assert "cell-code" in (site / "afc.html").read_text("utf-8"), (
        "Quarto marks its cells differently."
    )
    for notebook in sorted(NBS.glob("**/[!_]*.ipynb")):
        name = re.sub(r"^\d+_", "", notebook.stem)
        page = site / notebook.parent.relative_to(NBS) / f"{name}.html"
        if not page.exists():  # as for Jupyter's checkpoints
            continue
        cells = json.loads(notebook.read_bytes())["cells"]
        sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
        written = ast.parse("\n".join(sources))
        blocks = re.findall(r"(?s)<div [^>]*cell-code.*?</pre>", page.read_text("utf-8"))
        shown = ast.parse(unescape(re.sub(r"<[^>]*>", "", "\n".join(blocks))))
        used = {node.id for node in ast.walk(shown) if isinstance(node, ast.Name)}
        for name in sorted(used & imported(written) - imported(shown)):
            yield f"{page.name} uses {name}, and does not show its import."


def failed_searches(site):
    command = ["quarto", "run", Path(__file__).with_name("search.js"), site.resolve(), *SEARCHES]
    results = json.loads(subprocess.check_output(command))
    for (question, wanted), pages in zip(SEARCHES.items(), results, strict=True):
        if wanted not in pages:
            yield f"A search for {question!r} gives {pages}, and not {wanted}. See nbs/search.js."


if __name__ == "__main__":
    site = Path(sys.argv[1])
    assert (site / "index.html").exists()
    sys.exit("\n".join([*problems(site), *hidden_imports(site), *failed_searches(site)]) or None)
