"""The page as a browser sees it."""

import json
from html.parser import HTMLParser

import pyarrow as pa
import pytest
from analysis.toy_results import toy

import galpost
from galpost.analysis.figures.style import COLOURS

HOSTILE = ['<img src="probe.png">', "</td><script>document.title='ran'</script>", r"$\oops{$ & {{ 7*7 }}"]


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


def test_in_chromium(report, visit, tmp_path):
    report.write(tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) == len(report.figures)
    assert min(widths) > 100
    assert page.locator("script").count() == 0
    assert_all_shown_as_text(page.inner_text("body"))
    page.get_by_role("link", name="Worst cases").click()
    assert 0 <= page.get_by_role("heading", name="Worst cases").bounding_box()["y"] < 900


@pytest.mark.parametrize("count", [20, 200])
def test_a_trend_is_named_only_where_it_is_drawn(count):
    result, truth = toy(count)
    report = galpost.evaluate(result, truth=truth, quantities=["mag"])
    plot = next(
        plot for part in report.sections for plot in part.plots if plot.name == "residuals-by-parameter"
    )
    figure = plot.draw()
    words = plot.caption + " ".join(text.get_text() for key in figure.legends for text in key.texts)
    drawn = any(line.get_color() == COLOURS[1] for line in figure.axes[0].lines)
    assert ("median" in words) == drawn == (count > 100)
