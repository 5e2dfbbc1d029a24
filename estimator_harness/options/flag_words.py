"""Separates the flags on a command line from their values."""

import re
from collections.abc import Iterable

FLAG = re.compile(r"--?(?P<name>[A-Za-z_][\w.-]*)(=(?P<value>.*))?", re.DOTALL)


def by_flag(words: Iterable[str]) -> list[tuple[str, list[str]]]:
    """Returns each flag's name, with its own word and the values that follow. Words before any flag have no name.

    >>> by_flag(["resnet", "--clean", "True", "-bs=4"])
    [('', ['resnet']), ('clean', ['--clean', 'True']), ('bs', ['-bs=4'])]
    """
    groups: list[tuple[str, list[str]]] = []
    for word in words:
        if (match := FLAG.fullmatch(word)) or not groups:
            groups.append((match["name"].replace("-", "_") if match else "", []))
        groups[-1][1].append(word)
    return groups
