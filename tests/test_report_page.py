"""The report's page and the notebook views, in a real browser."""

import io
import shutil
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from support import run_cli

import daskpart

CHROMIUM = shutil.which("chromium")
FLAGS = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
NAMES = {
    "<script>document.title='x'</script>": None,
    '"><img src=x onerror="document.title=1">&amp;': None,
    r"$\frac{a$ {{ 7 * 7 }} [bold]": None,
    "用户 ü " + "long" * 60: None,
    "a\x00\x1b\n\u202eb": r"a\x00\x1b\n\u202eb",
}
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS.split())


@contextmanager
def opened(browser, path, width=1200, scheme="light"):
    """Fails on any request. One that the page's own policy blocks shows in the console."""
    with browser.new_context(viewport={"width": width, "height": 800}, color_scheme=scheme, offline=True) as context:
        page, events = context.new_page(), []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", events.append)
        page.goto(path.as_uri())
        yield page
        assert events == [path.as_uri()]


def written(graph, folder, parts, **options):
    daskpart.partition(graph, folder / "out", parts, progress=False, **options)
    assert run_cli("report", folder / "out", "--html", folder / "report.html").exit_code == 0
    return folder / "report.html", daskpart.report(folder / "out")


@pytest.fixture(scope="module", params=[4, 1024])
def one_way(request, tmp_path_factory):
    """Every cut edge runs from the first quarter of the parts to the last."""
    rng = np.random.default_rng(0)
    edges = rng.integers(0, 2048, 40_000), rng.integers(6144, 8192, 40_000)
    options = {"num_nodes": 8192, "node_features": {"train_mask": rng.random(8192) < 0.5}, "method": "range"}
    return written(edges, tmp_path_factory.mktemp("page"), request.param, **options)


def cells(page, selector):
    return [row.split("\t") for row in page.locator(f"{selector} tr").all_inner_texts()]


def luminance(colour):
    channels = np.array(colour.strip("rgb()").split(","), float) / 255
    return np.where(channels < 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4) @ [
        0.2126,
        0.7152,
        0.0722,
    ]


_LABELS = """() => [...document.querySelectorAll("svg text")].map(text => {
    const box = text.getBoundingClientRect(), svg = text.ownerSVGElement, frame = svg.getBoundingClientRect();
    const others = [...svg.querySelectorAll("text")].filter(o => o !== text).map(o => o.getBoundingClientRect());
    return {
        text: text.textContent,
        pixels: parseFloat(getComputedStyle(text).fontSize) * frame.width / svg.viewBox.baseVal.width,
        colour: getComputedStyle(text).fill,
        clipped: box.left < frame.left - 1 || box.right > frame.right + 1 || box.bottom > frame.bottom + 1,
        overlaps: others.some(o => o.left < box.right - 1 && box.left < o.right - 1
                                && o.top < box.bottom - 1 && box.top < o.bottom - 1),
    };
})"""


@pytest.mark.parametrize(("width", "scheme"), [(360, "light"), (360, "dark"), (1400, "light"), (1400, "dark")])
def test_the_page_is_legible(browser, one_way, width, scheme):
    with opened(browser, one_way[0], width, scheme) as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("svg").count() == 6
        style = "element => [getComputedStyle(element).backgroundColor, getComputedStyle(element).color]"
        ground, ink = page.locator("#between").evaluate(style)
        assert (luminance(ground) < 0.1) == (scheme == "dark")
        labels = page.evaluate(_LABELS)
        assert labels and [own for own in labels if own["clipped"] or own["overlaps"] or own["pixels"] < 9] == []
        for colour in {ink, *(own["colour"] for own in labels)}:
            darker, lighter = sorted([luminance(colour), luminance(ground)])
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5


def test_the_page_shows_the_figures(browser, one_way):
    path, report = one_way
    assert path.stat().st_size < 300_000
    with opened(browser, path) as page:
        assert page.locator("#figures strong").all_inner_texts()[:2] == ["100.0%", "1.000"]
        assert page.locator("#advice li").all_inner_texts() == report.advice != []
        assert f"{1 - 1 / report.num_parts:.1%}" in page.locator("#cut svg").text_content()
        rows = cells(page, "#parts tbody")
        assert 2 <= len(rows) <= 12
        for row in rows:
            part = report.parts[int(row[0])]
            assert row[1:-1] == [f"{n:,}" for n in (*part[1:5], part.train_nodes)]
        assert [row[0] for row in cells(page, "#balance tbody")] == ["nodes", "edges", "train_mask"]
        assert [row[0] for row in cells(page, "#stages tbody")] == list(report.stage_seconds)
        picture = Image.open(io.BytesIO(page.locator("#between image").first.screenshot())).convert("RGB")
    red, _, blue = np.array(picture.resize((4, 4), Image.Resampling.BOX), int).transpose(2, 0, 1)
    assert np.argwhere(blue - red > 30).tolist() == [[0, 3]]


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    first, second, *_ = NAMES
    edges = {"src": [0, 1], "dst": [1, 3]}
    nodes = {name: {"id": np.arange(4), name: np.ones(4)} for name in NAMES}
    graph = daskpart.read_graph({"nodes": nodes, "edges": {(first, "r", second): edges}})
    graph = replace(graph, name=first + second)
    owners = daskpart.assign(graph, 2, assignment={name: np.array([0, 0, 0, 1]) for name in NAMES}, progress=False)
    return graph, owners, *written(graph, tmp_path_factory.mktemp("named") / "<b>&", 2, assignment=owners)


def test_names_stay_text(browser, named):
    graph, _, path, report = named
    with opened(browser, path, 360) as page:
        assert page.title() == f"{graph.name} in 2 parts" and page.inner_text("h1") == graph.name
        expected = [f"nodes ({shown or name})" for name, shown in NAMES.items()]
        assert page.locator("h3").all_inner_texts()[:5] == expected
        assert [row[0] for row in cells(page, "#balance tbody")][:5] == expected
        assert expected[0] in page.inner_text("#advice") and report.path in page.inner_text("main")
        assert page.locator("script, img, b").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_notebook_views(browser, named, tmp_path):
    graph, owners, _, report = named
    shown = [graph, owners, daskpart.load_partition(report.path, 0, "numpy"), report]
    (tmp_path / "cells.html").write_text('<meta charset="utf-8">' + "".join(own._repr_html_() for own in shown))
    with opened(browser, tmp_path / "cells.html") as page:
        assert page.locator("script, img, b").count() == 0 and page.locator("table").count() == 3
        for table in page.locator("table").all():
            assert {shown or name for name, shown in NAMES.items()} <= set(table.locator("td").all_inner_texts())
        assert page.frame_locator("iframe").locator("h1").inner_text() == graph.name


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("parts", "edges"), [(1, [[0, 1, 2], [1, 2, 0]]), (2, [[], []]), (9, [[0], [1]])])
def test_outputs_with_little_to_draw(browser, tmp_path, parts, edges):
    path, report = written(tuple(np.array(edges, int)), tmp_path, parts, num_nodes=3, method="range")
    with opened(browser, path) as page:
        assert ("No edge is cut" in page.inner_text("#between")) == (report.cut_edges == 0)
        assert len(cells(page, "#parts tbody")) == parts
        assert [own for own in page.evaluate(_LABELS) if own["clipped"] or own["overlaps"]] == []
