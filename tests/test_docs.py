"""Runs the manual's examples, and checks its links and flags.

A page's `python` and `sh` blocks run in order, in one folder and one namespace. At the start, the folder holds a small
graph at `SOURCE`, and the namespace holds what `doc_examples.py` defines. Comments just above a block steer it:

    <!-- given: PYTHON -->     runs first, to make the files and names that the text takes for granted
    <!-- saved as: NAME -->    writes the block to a file
    <!-- not run: REASON -->   for what needs a cluster, a network, an install or much time; only its syntax is checked
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import doc_examples
import pytest
from markdown_it import MarkdownIt

from daskpart.cli import commands

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHELLS = ("sh", "bash", "shell")
# An example that lacks its marker must not install anything, or reach for another machine.
MAY_RUN = re.compile(r"(daskpart|python -m daskpart|python workflows/\S+)\s")
REACHES_OUT = re.compile(r"://|--scheduler|\b(Client|\w*Cluster)\(")
GENERATED_SIZE = re.compile(r"(num[-_](nodes|edges)[ =])[\d_]{5,}")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class Block(NamedTuple):
    place: str
    language: str
    code: str
    markers: dict


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def inline(page):
    return (child for token in tokens(page) for child in token.children or ())


def blocks(page):
    markers = {}
    for token in tokens(page):
        if token.type == "fence":
            yield Block(f"{page.name}:{token.map[0] + 1}", token.info.strip(), token.content, markers)
        marker = re.fullmatch(r"\s*<!-- (given|saved as|not run):\s*(\S.*?)\s*-->\s*", token.content, re.DOTALL)
        markers = {**markers, marker[1]: marker[2]} if marker and token.type == "html_block" else {}


def shell_lines(code):
    return [line.strip() for line in code.replace("\\\n", " ").splitlines() if line.strip()[:1] not in ("", "#")]


def run(block, names):
    code = GENERATED_SIZE.sub(lambda size: size[1] + {"nodes": "2000", "edges": "9000"}[size[2]], block.code)
    is_local = block.language == "python" or all(map(MAY_RUN.match, shell_lines(code)))
    assert is_local and not REACHES_OUT.search(code), f"{block.place} needs <!-- not run: REASON --> above it"
    if block.language == "python":
        exec(compile(code, block.place, "exec"), names)
        return
    done = subprocess.run(["bash", "-euo", "pipefail", "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, f"{block.place}: {done.stderr}"


def run_page(page, folder, source, monkeypatch):
    shutil.copytree(source, folder / "SOURCE")
    (folder / "workflows").symlink_to(ROOT / "workflows")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with doc_examples.namespace(monkeypatch) as names:
        for block in blocks(page):
            assert block.language, f"{block.place} names no language. Use `text` for what is not code."
            exec(compile(block.markers.get("given", ""), f"{block.place}, given", "exec"), names)
            if "saved as" in block.markers:
                Path(block.markers["saved as"]).write_text(block.code)
            elif "not run" not in block.markers and block.language in ("python", *SHELLS):
                run(block, names)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return doc_examples.small_graph(tmp_path_factory.mktemp("docs") / "source")


@each_page
def test_the_examples_run(page, tmp_path, source, monkeypatch):
    run_page(page, tmp_path, source, monkeypatch)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```python\ndaskpart.load_partition('SOURCE', 0)\n```", "no manifest.json"),
        ("<!-- not run: far above -->\n\nText.\n\n```sh\ndaskpart report SOURCE\n```", "no manifest.json"),
        ("```sh\necho install\n```", "needs <!-- not run"),
    ],
)
def test_a_broken_example_fails(tmp_path, source, monkeypatch, text, error):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(Exception, match=error):
        run_page(tmp_path / "page.md", tmp_path, source, monkeypatch)


@each_page
def test_code_that_is_not_run_is_well_formed_and_names_real_flags(page):
    lines = [span.content for span in inline(page) if span.type == "code_inline"]
    for block in blocks(page):
        if block.language == "python":
            compile(block.code, block.place, "exec")
        elif block.language in (*SHELLS, "text"):
            lines += shell_lines(block.code)
    for line in lines:
        if (call := re.match(r"daskpart ([a-z-]+) (.*)", line)) and not call[1].startswith("-"):
            assert call[1] in commands.commands, line
            known = {flag for own in commands.commands[call[1]].params for flag in (*own.opts, *own.secondary_opts)}
            words = (word.strip("[]").partition("=")[0] for word in shlex.split(call[2], comments=True))
            assert {word for word in words if word.startswith("--")} <= {"--help", *known}, line


def anchors(page):
    found = tokens(page)
    titles = (found[number + 1].content for number, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@each_page
def test_relative_links_resolve(page):
    targets = (span.attrs.get("href") or span.attrs.get("src") for span in inline(page))
    broken = []
    for link in (link for link in map(urlsplit, filter(None, targets)) if not link.scheme):
        path = page.parent / unquote(link.path) if link.path else page
        if not path.exists() or (link.fragment and path.suffix == ".md" and link.fragment not in anchors(path)):
            broken.append(link.geturl())
    assert broken == []


def test_the_api_page_names_every_export():
    import daskpart.training
    import daskpart.vineyard

    spans = " ".join(span.content for span in inline(ROOT / "docs" / "api.md") if span.type == "code_inline")
    exported = {name for module in (daskpart, daskpart.training, daskpart.vineyard) for name in module.__all__}
    assert exported - set(re.findall(r"\w+", spans)) == set()
