"""Keeps a user's names text, in a spreadsheet and in Markdown."""

import re

# Where a spreadsheet would start a formula. In many locales it splits lines at semicolons.
FORMULA = re.compile(r"(^|[;\t\r\n])(?=\s*[=+\-@])")
# An underscore inside a word is plain. The last two would start a link.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.I)


def for_spreadsheet(text: str) -> str:
    return FORMULA.sub(r"\1'", text)


def for_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
