"""Read a page as a browser would: its links, its forms and what it has to say."""

from dataclasses import dataclass, field
from html.parser import HTMLParser

_EMPTY_TAGS = {"input", "br", "img", "meta", "link", "hr", "col"}


@dataclass
class Element:
    tag: str
    attributes: dict
    children: list = field(default_factory=list)

    def __getitem__(self, name):
        return self.attributes.get(name) or ""

    def all(self, *tags, having=""):
        """Those inside it with one of the tags, if any is given, and with that class."""
        for child in (child for child in self.children if isinstance(child, Element)):
            if child.tag in (tags or [child.tag]) and having in ["", *child["class"].split()]:
                yield child
            yield from child.all(*tags, having=having)

    @property
    def text(self):
        parts = (child if isinstance(child, str) else child.text for child in self.children)
        return " ".join(" ".join(parts).split())


class _Builder(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element("document", {})]

    def handle_starttag(self, tag, attrs):
        self.open[-1].children.append(element := Element(tag, dict(attrs)))
        if tag not in _EMPTY_TAGS:
            self.open.append(element)

    def handle_endtag(self, tag):
        while any(element.tag == tag for element in self.open) and self.open.pop().tag != tag:
            pass

    def handle_data(self, data):
        self.open[-1].children.append(data)


def parse(text):
    (builder := _Builder()).feed(text)
    return builder.open[0]


def buttons_of(form):
    return [
        control
        for control in form.all("button", "input")
        if (control["type"] or {"button": "submit"}.get(control.tag)) == "submit"
        and "disabled" not in control.attributes
    ]


def values_of(form):
    """What the form would send if nothing were typed into it."""
    sent = {}
    for control in (one for one in form.all("input", "select", "textarea") if one["name"]):
        if control.tag == "select":
            options = list(control.all("option"))
            chosen = [one for one in options if "selected" in one.attributes] or options[:1]
            values = [one["value"] for one in chosen]
        elif control["type"] in ("checkbox", "radio"):
            values = [control["value"] or "on"] * ("checked" in control.attributes)
        else:
            values = [control["value"] or control.text] * (control["type"] != "submit")
        sent.setdefault(control["name"], []).extend(values)
    return sent
