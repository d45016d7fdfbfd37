"""Reports to test, and a way to read one as a person would."""

import re
from html.parser import HTMLParser
from types import SimpleNamespace

from mixtura import save_report

AWKWARD_NAMES = ["꽃받침 길이", "<b>w</b>&amp;", "$a_1$ or $", '"><img src=x>', "{{ 7 * 7 }}"]


class Page(HTMLParser):
    """The text and the tables of each section, by its id."""

    def __init__(self, source):
        super().__init__()
        self.source, self.sections = source, {}
        self._section, self._cell = SimpleNamespace(text="", tables=[]), None
        self.feed(source)

    def __getitem__(self, name):
        return self.sections[name]

    def handle_starttag(self, tag, attributes):
        if tag == "section":
            self._section = SimpleNamespace(text="", tables=[])
            self.sections[dict(attributes)["id"]] = self._section
        elif tag == "table":
            self._section.tables.append([])
        elif tag == "tr":
            self._section.tables[-1].append([])
        elif tag in ("td", "th"):
            self._cell = ""

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self._section.tables[-1][-1].append(self._cell)
            self._cell = None

    def handle_data(self, data):
        self._section.text += re.sub(r"\s+", " ", data)
        if self._cell is not None:
            self._cell += data


def report(folder, estimator, X, **options):
    save_report(estimator, X, folder / "report.html", **options)
    return Page((folder / "report.html").read_text(encoding="utf-8"))


def numbers(text):
    return [float(word.replace(",", "")) for word in re.findall(r"-?\d[\d,]*(?:\.\d+)?", text)]
