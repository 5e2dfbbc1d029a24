"""Builds the report: one HTML page that needs no other file and runs no script."""

import html
from collections.abc import Sequence

from estimator_harness.commands.audit import charts, findings, tables
from estimator_harness.commands.audit.runs import Run
from estimator_harness.commands.audit.tables import Table

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 84rem; margin: 2rem auto;
       padding: 0 1.25rem; }
h1 { font-size: 1.5rem; } h2 { font-size: 1.2rem; margin-top: 2.5rem; } h3 { font-size: 1rem; margin-bottom: .3rem; }
h1, h2, figcaption, li { overflow-wrap: anywhere; }
.table { overflow-x: auto; }
table { border-collapse: collapse; font-size: .87rem; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .25rem 1.2rem .25rem 0; border-bottom: 1px solid #e4e4e4; }
th { color: #555; } td { white-space: pre; }
td.long { white-space: pre-wrap; overflow-wrap: anywhere; min-width: 24rem; }
pre { overflow-x: auto; font-size: .82rem; background: #f6f6f6; padding: .6rem; }
.legend { position: sticky; top: 0; background: #fff; list-style: none; margin: 0; padding: .5rem 0; display: flex;
          flex-wrap: wrap; gap: .2rem 1.5rem; font-size: .87rem; }
.legend i { display: inline-block; width: 1.4rem; margin-right: .4rem; vertical-align: middle; border-top: 3px solid; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 24rem), 1fr)); gap: 1rem 1.5rem; }
figure { margin: 0; } figcaption { font-weight: 600; font-size: .9rem; } svg { width: 100%; height: auto; }
</style>
"""
_LONG_CELL = 60


def page(runs: Sequence[Run]) -> str:
    title = _text(f"Report on {runs[0].folder}" if len(runs) == 1 else f"Report on {len(runs)} runs")
    parts = [_HEAD, f"<title>{title}</title>", f"<h1>{title}</h1>"]
    parts += [_table(tables.of_comparison(findings.comparison(runs))), _curves(runs)]
    for run in runs:
        details = findings.details(run)
        about, *others = tables.of_details(details)
        parts += [f"<h2>{_text(about.title)}</h2>", _table(about._replace(title=""))]
        parts += map(_table, (*others, tables.of_commands(details)))
    return "\n".join([*parts, "</html>\n"])


def _curves(runs: Sequence[Run]) -> str:
    figures = [f"<figure><figcaption>{_text(name)}</figcaption>{svg}</figure>" for name, svg in charts.charts(runs)]
    if not figures:
        return "<h2>Curves</h2><p>There are no rows in metrics.jsonl.</p>"
    keys = [(f"border-color: {charts.colour_of(place)}", str(run.folder)) for place, run in enumerate(runs)]
    keys += [("border-top: 2px dotted #555", "resumed"), ("border-top: 2px dashed #555", "resumed with a change")]
    legend = "".join(f'<li><i style="{style}"></i>{_text(name)}</li>' for style, name in keys)
    grid = f'<div class="charts">{"".join(figures)}</div>'
    return f'<section><h2>Curves</h2><ul class="legend">{legend}</ul>{grid}</section>'


def _table(table: Table) -> str:
    heading = f"<h3>{_text(table.title)}</h3>" if table.title else ""
    if not table.rows:
        return f"{heading}<p>{_text(table.if_empty)}</p>"
    if table.is_listing:
        lines = "\n".join(_text(line.expandtabs()) for (line,) in table.rows)
        return f"{heading}<pre>{lines}</pre>"
    header = "".join(f"<th>{_text(name)}</th>" for name in table.header)
    rows = "\n".join(f"<tr>{row}</tr>" for row in (header, *("".join(map(_cell, row)) for row in table.rows)) if row)
    return f'{heading}<div class="table"><table>{rows}</table></div>'


def _cell(value: str) -> str:
    return f'<td class="long">{_text(value)}</td>' if len(value) > _LONG_CELL else f"<td>{_text(value)}</td>"


def _text(value: str) -> str:
    return html.escape(tables.printable(value))
