"""Checks a built site: links and anchors lead somewhere, none is nested,
pictures have alt text, and nothing loads from elsewhere."""

import re
import sys
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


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


if __name__ == "__main__":
    assert Path(sys.argv[1], "index.html").exists()
    sys.exit("\n".join(problems(Path(sys.argv[1]))) or None)
