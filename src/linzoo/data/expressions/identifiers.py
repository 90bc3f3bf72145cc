"""Column names of any spelling, carried through parsers that take only plain identifiers."""

import re
import unicodedata

from linzoo.data.cleaning.columns import quoted
from linzoo.data.cleaning.table import tidy

# Python rewrites some letters of an identifier, such as µ, so those names are hidden too.
_TEXT_OR_NAME = re.compile(r"""("[^"]*"|'[^']*')|`([^`]*)`|(?<![\w.])([\w.]*[^\W\0-~][\w.]*)""")
# R's names, such as Sepal.Length. In Sepal.Length.mean(), the last part is a method, and
# x.__class__ is left for the parser to refuse.
_TEXT_OR_DOTTED = re.compile(
    r"""("[^"]*"|'[^']*')|(?<![\w.])(?!np\.|contr\.)([^\W\d]\w*(?:\.(?!__|\w+\s*\()\w*)+)"""
)
_HIDDEN = re.compile(r"_(hex|dot)_((?:[0-9a-f]{2})*)_")


def hide_names(formula: str) -> str:
    """Spell each awkward name as an identifier made of its bytes."""

    def hide(found: re.Match[str]) -> str:
        word = found[3]
        if found[1] or (word and unicodedata.is_normalized("NFKC", word)):
            return found[0]
        return f"_hex_{(word or found[2]).encode().hex()}_"

    formula = _TEXT_OR_NAME.sub(hide, unicodedata.normalize("NFC", formula))
    return _TEXT_OR_DOTTED.sub(
        lambda found: found[1] or f"_dot_{found[2].encode().hex()}_", formula
    )


def show_names(expression: str) -> str:
    def show(found: re.Match[str]) -> str:
        return quoted(plain_name(found[0])) if found[1] == "hex" else plain_name(found[0])

    return _HIDDEN.sub(show, expression)


def plain_name(identifier: str) -> str:
    found = _HIDDEN.fullmatch(identifier)
    return tidy(bytes.fromhex(found[2]).decode() if found else identifier)
