"""Checks a built site: every link and anchor leads somewhere, and no page loads anything from elsewhere."""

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
    for page in sorted(site.glob("*.html")):
        for tag, attributes in tags(page):
            link = attributes.get("href") or attributes.get("src") or ""
            url = urlsplit(link)
            if url.netloc and tag != "a":
                yield f"{page.name} loads {link}"
            if url.scheme or url.netloc or "/blob/main/" in link:  # nbdev's "source" links, which the styles hide
                continue
            target = (site / unquote(url.path).lstrip("/")).resolve() if url.path else page
            if not target.exists() or url.fragment and url.fragment not in {a.get("id") for _, a in tags(target)}:
                yield f"{page.name} links to {link}"


if __name__ == "__main__":
    assert Path(sys.argv[1], "index.html").exists()
    sys.exit("\n".join(problems(Path(sys.argv[1]))) or None)
