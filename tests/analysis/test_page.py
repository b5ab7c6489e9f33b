"""The page as a browser sees it."""

import json
import os
import shutil
import subprocess
import threading
from functools import partial
from html.parser import HTMLParser
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pyarrow as pa
import pytest

import galpost

HOSTILE = ['<img src="probe.png">', "</td><script>document.title='ran'</script>", r"$\oops{$ & {{ 7*7 }}"]
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)

# The report forbids scripts of its own, so a page around it asks the browser what it made of it.
FRAME = """<link rel="icon" href="data:,"><iframe src="report.html"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, images = [...page.images];
  document.querySelector("pre").textContent = [
    `images ${images.filter(image => image.naturalWidth > 100).length} of ${images.length}`,
    `scripts ${page.scripts.length}`, page.body.innerText].join("\\n");
};</script>"""


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def report():
    column = "<b onclick=x>$_{$"
    about = {"galpost": json.dumps({"axes": [{"name": column}]})}
    result = pa.table(
        {"object_id": HOSTILE, column: [1.0, 2, 3], "flags": ["<i>flag</i>", "", ""]}, metadata=about
    )
    truth = {"object_id": HOSTILE, column: [1.5, 2.2, 2.9]}
    return galpost.evaluate([result, result], truth=truth, names=['"><h1>$a_$', "other"])


def assert_all_shown_as_text(text):
    for words in (*HOSTILE, "<b onclick=x>$_{$", "<i>flag</i>", '"><h1>$a_$'):
        assert words in text


def test_users_text_stays_text_and_nothing_is_linked(report):
    page = Parsed(report.to_html())
    assert_all_shown_as_text(page.text)
    assert not {"script", "b", "i"} & set(page.tags)
    assert page.tags.count("img") == len(report.figures)
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert Parsed(report._repr_html_()).tags == ["iframe"]


def test_in_chromium(report, tmp_path):
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    report.write(tmp_path / "report.html")
    (tmp_path / "frame.html").write_text(FRAME)
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    command = [chromium, *FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}", "--enable-logging=stderr"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/frame.html"
        try:
            run = subprocess.run(
                [*command, "--dump-dom", address], capture_output=True, text=True, timeout=120, check=True
            )
        finally:
            server.shutdown()
    text = Parsed(run.stdout).text
    assert f"images {len(report.figures)} of {len(report.figures)}\nscripts 0" in text
    assert_all_shown_as_text(text)
    assert requests == ["/frame.html", "/report.html"]
    assert (
        "Content Security Policy" not in run.stderr
    )  # which would mean that the page tried to load something
