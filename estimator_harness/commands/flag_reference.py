"""Builds `docs/reference/flags.md` from the flags' definitions. A test keeps the page up to date."""

import itertools
import re
from collections.abc import Iterable, Iterator

from estimator_harness.commands import registry
from estimator_harness.commands.help import description
from estimator_harness.commands.verification import command as verify
from estimator_harness.options.common import with_common_groups
from estimator_harness.options.declare import REQUIRED, FlagSpec
from estimator_harness.options.flag_set import FlagSet
from estimator_harness.options.values import as_text

_INTRODUCTION = """# Flags

Made from the definitions by `python -m estimator_harness.cli.flag_reference > docs/reference/flags.md`.
[Command line](command-line.md) has the spellings, and [Resuming](../how-to/resuming.md) says what may change."""


def flag_reference() -> str:
    common = FlagSet(with_common_groups())
    sections = {"Every workload": list(_groups(common, common.specs.values()))}
    for name in sorted(registry.installed("workloads").names):
        workload = registry.find_workload(name)
        flags = workload.flag_set()
        own = [spec for spec in flags.specs.values() if spec.name not in common.specs]
        sections[name] = [workload.summary, *_groups(flags, own)]
        altered = [flags.specs[flag] for flag, spec in common.specs.items() if flags.specs[flag] != spec]
        sections[name] += ["### Common flags with another name or default", _table(flags, altered)] if altered else []
    sections[registry.VERIFY] = [verify.SUMMARY, _table(FlagSet([verify.Verification]), resumes=False)]
    for family in registry.COMMAND_FAMILIES:
        for name in sorted(registry.installed(family).names):
            command = registry.find_command(family, name)
            sections[f"{family} {name}"] = [command.summary, _table(FlagSet(command.flags), resumes=False)]
    contents = " · ".join(f"[{title}](#{title.lower().replace(' ', '-')})" for title in sections)
    parts = (part for title, body in sections.items() for part in (f"## {title}", *body))
    return "\n\n".join([_INTRODUCTION, contents, *parts])


def _groups(flags: FlagSet, specs: Iterable[FlagSpec]) -> Iterator[str]:
    for title, members in itertools.groupby(specs, key=lambda spec: spec.group):
        yield f"### {title}"
        yield _table(flags, list(members))


def _table(flags: FlagSet, specs: list[FlagSpec] | None = None, *, resumes: bool = True) -> str:
    header = ["Flag", "Default", *["On resume"] * resumes, "Meaning"]
    rows = [header, ["---"] * len(header)]
    for spec in specs or flags.specs.values():
        names = f"`--{spec.name}`" + (f", `-{spec.short}`" if spec.short else "")
        default = "" if spec.default is REQUIRED else as_text(spec.default)
        meaning = re.sub(r"([<|*\[])", r"\\\1", description(spec))
        rows.append([names, default and f"`{default}`", *[spec.on_resume] * resumes, meaning])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
