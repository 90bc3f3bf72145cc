"""An MkDocs hook that turns LaTeX into MathML, so the site needs no script and no network."""

import html
import re

from latex2mathml.converter import convert

MATHS = re.compile(r'(<(span|div) class="arithmatex">)\s*\\[(\[](.*?)\\[)\]]\s*(</\2>)', re.DOTALL)


def on_page_content(content, **_):
    def render(match):
        display = "inline" if match[2] == "span" else "block"
        return (
            match[1]
            + convert(html.unescape(match[3]).replace(r"\sim", r"\ \sim\ "), display=display)
            + match[4]
        )

    return MATHS.sub(render, content)
