"""The report in a real browser, and the notebook view."""

import os
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import urlencode

import pytest

import fir
import rewrites
from fir.formats.views.report import write_report
from fir.rewriting import Trace
from tests.support import parse

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --enable-logging=stderr --dump-dom"
)


class Page(HTMLParser):
    """The tags of a page, and the texts that lie directly in each kind of tag."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [""], {}
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        if data.strip():
            self.texts.setdefault(self.tags[-1], []).append(data)


def browse(**address):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    url = f"{Path('r.html').resolve().as_uri()}#{urlencode(address)}"
    flags = [*FLAGS.split(), f"--user-data-dir={Path('profile').resolve()}", *["--no-sandbox"] * (os.geteuid() == 0)]
    done = subprocess.run([chromium, *flags, url], capture_output=True, text=True, timeout=120, check=True)
    assert "CONSOLE" not in done.stderr  # an error of the script, or a request that the page's policy blocked
    return Page(done.stdout)


def test_a_rewrite_is_found_and_drawn(command):
    command("optimize model.onnx -o out.onnx --report r.html --verify")
    drawn = browse(q="op:BatchNormalization").texts["text"]
    assert "BatchNormalization" in drawn and "float32[N, 4, 32, 32]" in drawn


def test_the_origin_of_a_node_is_listed_and_names_stay_text(command, hostile):
    command("optimize hostile.onnx -o out.onnx --report r.html")
    name = fir.ir.printable(hostile)
    listed, drawn = browse(tab="result", q="identity"), browse(q="<script>")
    assert f"Identity {name}1" in listed.texts["button"] and any(name in text for text in drawn.texts["title"][1:])
    for page in (listed, drawn):
        assert page.texts["title"][0].startswith("hostile.onnx")
        assert page.tags.count("script") == 2 and "img" not in page.tags


def test_ten_thousand_rewrites_make_a_small_document():
    chain = " ".join(f"v{n + 1} = Identity(v{n})" for n in range(10_000))
    graph, trace = parse(f"g (float x) => (float y) {{ v0 = Exp(x) {chain} y = Sin(v10000) }}"), Trace()
    write_report("r.html", graph, rewrites.PIPELINE.only("remove_identity")(graph, trace), trace)
    page = browse(at=9876)
    assert "10,000 of 10,000 rewrites" in page.texts["p"] and "v9876" in page.texts["text"]
    assert len(page.tags) < 1000 and os.path.getsize("r.html") < 2_000_000


def test_a_notebook_gets_text_and_a_bounded_page(hostile):
    page = Page(fir.load("hostile.onnx")._repr_html_())
    assert not {"script", "img"} & set(page.tags) and "Neg" in page.texts["td"]
    chain = " ".join(f"v{n + 1} = Sin(v{n})" for n in range(2000))
    html = parse(f"g (float[3] v0) => (float[3] v2000) {{ {chain} }}")._repr_html_()
    assert len(html) < 50_000 and "and 1,900 more" in html and "float32[3]" in html
