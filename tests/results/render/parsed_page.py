"""A page as a browser would see it."""

from html.parser import HTMLParser

HOSTILE = '"><script>alert(1)</script><img src=x>{{ 7*7 }}\x1b[2J\u202e'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.stylesheet, self._pieces, self._in_style = [], "", [], False
        self.feed(html)
        self.text = " ".join(" ".join(self._pieces).split())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        self._in_style = tag == "style"

    def handle_endtag(self, tag):
        self._in_style = False

    def handle_data(self, data):
        if self._in_style:
            self.stylesheet += data
        else:
            self._pieces.append(data)

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]

    def assert_shows_hostile_text_as_text(self):
        assert not self.all("script")
        assert not self.all("img")
        assert "<script>alert(1)</script>" in self.text
        assert "{{ 7*7 }}" in self.text
        assert not {"\x1b", "\u202e"} & set(self.text)
