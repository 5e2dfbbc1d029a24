"""Reads from bytecode which names a function uses."""

import dis
import functools
from types import CodeType


@functools.lru_cache(maxsize=4096)
def _global_and_imported_names(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    instructions = [instruction for part in with_nested(code) for instruction in dis.get_instructions(part)]
    return (
        tuple({step.argval: None for step in instructions if step.opname.endswith(("_GLOBAL", "LOAD_NAME"))}),
        tuple({step.argval: None for step in instructions if step.opname == "IMPORT_NAME"}),
    )


def with_nested(code: CodeType) -> list[CodeType]:
    """Returns the code, followed by that of all functions, classes and comprehensions inside it."""
    return [code, *(part for inner in code.co_consts if type(inner) is CodeType for part in with_nested(inner))]


def global_names(code: CodeType) -> tuple[str, ...]:
    return _global_and_imported_names(code)[0]


def imported_modules(code: CodeType) -> tuple[str, ...]:
    return _global_and_imported_names(code)[1]


def all_names(code: CodeType) -> set[str]:
    """Returns the code's globals and attributes, and its texts that could be names, such as those of keywords."""
    names: set[str] = set()
    for part in with_nested(code):
        names.update(part.co_names)
        for constant in part.co_consts:
            texts = constant if type(constant) is tuple else (constant,)
            names.update(text for text in texts if type(text) is str and text.isidentifier())
    return names
