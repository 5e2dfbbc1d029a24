"""A Griffe extension that shows the doctests in the API's docstrings as code. Markdown reads `>>>` as a quotation."""

import re
from typing import Any

import griffe

_DOCTEST = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)


class FenceDoctests(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = _DOCTEST.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)
