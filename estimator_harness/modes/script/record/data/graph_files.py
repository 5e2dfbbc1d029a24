"""Finds the local files that a graph reads, from the constants that feed its reading ops."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

_READER = re.compile(
    r"(TFRecord|TextLine|FixedLengthRecord|(Experimental)?(CSV|Sql|LMDB)|Load)Dataset(V\d)?|ReadFile|RecordInput"
    r"|ReaderRead(UpTo)?(V2)?|InitializeTableFromTextFile(V2)?|GenerateVocabRemapping"
)
_MATCHER = re.compile(r"(Experimental)?MatchingFiles(Dataset)?|RecordInput")
_FILLS_A_QUEUE = re.compile(r"QueueEnqueue(Many)?(V2)?")
_PROBES = 32
_LONGEST_PATH = 4096


@dataclass
class GraphFiles:
    """What a graph names as its input. The paths are absolute, and in the graph's order."""

    paths: list[str] = field(default_factory=list)
    """The names that may be files."""
    checkpoints: list[str] = field(default_factory=list)
    """The index files of the checkpoints from which variables are initialized."""
    has_readers: bool = False
    has_remote_files: bool = False


def files_of(graph_def: Any, run_folders: Iterable[str]) -> GraphFiles:
    """Returns the files behind the names, patterns and folders that the graph's readers get. URLs are not opened."""
    functions = {function.signature.name: function.node_def for function in graph_def.library.function}
    search = _Search(functions)
    found = GraphFiles(has_readers=any(_READER.fullmatch(node.op) for node in search.nodes_in(graph_def.node)))
    cwd = os.getcwd()  # noqa: PTH109 - making a Path for each of a million files would take seconds

    def local(texts: Iterable[bytes]) -> list[str]:
        names = [os.fsdecode(text).removeprefix("file://") for text in texts if _may_be_a_path(text)]
        found.has_remote_files |= any(re.match(r"\w+://", name) for name in names[:_PROBES])
        return [os.path.normpath(os.path.join(cwd, name)) for name in names if "://" not in name]  # noqa: PTH118

    for texts in search.constants_feeding(graph_def.node, _MATCHER):
        found.paths += [path for pattern in local(texts) for path in sorted(glob.glob(pattern))]  # noqa: PTH207
    uses_queues = any(node.op.startswith("ReaderRead") for node in graph_def.node)
    readers = re.compile(f"{_READER.pattern}|{_FILLS_A_QUEUE.pattern}") if uses_queues else _READER
    for texts in search.constants_feeding(graph_def.node, readers):
        probes = local(texts[:: max(1, len(texts) // _PROBES)])
        if len(texts) == 1 and probes and os.path.isdir(probes[0]):  # noqa: PTH112
            found.paths += _files_below(probes[0], apart_from=(cwd, *run_folders))
        elif any(map(os.path.isfile, probes)):
            found.paths += local(texts)
    prefixes = local(texts[0] for texts in search.constants_feeding(graph_def.node, re.compile("RestoreV2")))
    found.checkpoints = [f"{prefix}.index" for prefix in dict.fromkeys(prefixes)]
    return found


class _Search:
    def __init__(self, functions: dict[str, Sequence[Any]]) -> None:
        self._functions = functions

    def nodes_in(self, nodes: Sequence[Any]) -> Iterator[Any]:
        """Yields the nodes, and those of the functions that they call at any depth."""
        waiting, seen = [nodes], set()
        while waiting:
            for node in waiting.pop():
                yield node
                names = [name for name in self._called_by(node) if name not in seen]
                seen.update(names)
                waiting += [self._functions[name] for name in names]

    def constants_feeding(self, nodes: Sequence[Any], kinds: re.Pattern[str]) -> Iterator[Sequence[bytes]]:
        """Yields the strings of each constant from which an op of these kinds may get its input."""
        by_name = {node.name: node for node in nodes}
        waiting = []
        for node in nodes:
            bodies = [self._functions[name] for name in self._called_by(node)]
            bodies = [body for body in bodies if any(kinds.fullmatch(each.op) for each in self.nodes_in(body))]
            for body in bodies:
                yield from self.constants_feeding(body, kinds)
            if bodies or kinds.fullmatch(node.op):
                waiting += node.input
        waiting.reverse()
        seen = set()
        while waiting:
            name = waiting.pop().partition(":")[0]
            if name in by_name and name not in seen:
                seen.add(name)
                constants = (each for each in self.nodes_in([by_name[name]]) if each.op == "Const")
                yield from filter(None, (each.attr["value"].tensor.string_val for each in constants))
                waiting += reversed(by_name[name].input)

    def _called_by(self, node: Any) -> list[str]:
        if not self._functions or node.op == "Const":
            return []
        attributes = (node.attr[key] for key in sorted(node.attr))
        names = (function.name for each in attributes for function in (each.func, *each.list.func))
        return [name for name in (node.op, *names) if name in self._functions]


def _may_be_a_path(text: bytes) -> bool:
    return 0 < len(text) < _LONGEST_PATH and b"\0" not in text and b"\n" not in text


def _files_below(folder: str, apart_from: Iterable[str]) -> list[str]:
    """Returns the files in a folder to which the graph adds names, unless the folder holds one of `apart_from`."""
    if any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for path in apart_from):
        return []
    return sorted(f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names if name[0] != ".")
