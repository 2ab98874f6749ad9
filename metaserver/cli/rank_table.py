"""The table that `rank` prints for people to read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from metaserver.cli.output import column_widths, note, print_table, terminal_width
from metaserver.config.root import Config
from metaserver.export.ranking_table import Columns, table_rows
from metaserver.export.tables import Level, Row
from metaserver.scoring.estimates.accuracy import Estimate
from metaserver.scoring.estimates.expectations import Expectation, expectations
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.short_names import GAP, shortened

# The predictors' own numbers, which a complex's table has wherever a model does.
OWN_SCORES = {"model": ("iptm", "ipsae", "plddt"), "interface": ("iptm", "ipsae"), "residue": ()}
MOST_INTERFACE_COLUMNS = 4
SHORTEST_NAME = 22
EXPECTED_DOCKQ, EXPECTED_GDT_TS, WEAKEST = "expected DockQ (90%)", "expected GDT_TS (90%)", "least likely"
DROPPED_FIRST = (EXPECTED_GDT_TS, EXPECTED_DOCKQ, "interface", "server")
DECIMALS = {"probability": 2, "dockq": 2, "lddt": 2, "agreement": 2, "iptm": 2, "ipsae": 2}
DECIMALS |= {"plddt": 1, "interface-plddt": 1, "clashes": 0}


def print_ranking(
    rankings: Sequence[Ranking], by: Level, columns: Columns, entries: Sequence[Entry], config: Config
) -> None:
    ranking, methods = rankings[0], [each.spec.method for each in rankings]
    is_complex = ranking.pool.target.is_complex
    unasked = [name for name in OWN_SCORES[by] if is_complex and name not in (*columns.scores, *methods)]
    rows = table_rows(rankings, by, replace(columns, scores=[*unasked, *columns.scores]), entries)
    estimates = ["probability", *{"interface": ["dockq"], "residue": ["lddt"]}.get(by, [])]
    blank = [name for name in (*unasked, *estimates) if all(row.get(name) is None for row in rows)]
    rows = _without(rows, [*blank, "cluster_size", "cluster_sources"])
    decimals = {name: places for name, places in DECIMALS.items() if name not in methods}
    if by == "model":
        expected = expectations(ranking, config, entries)
        interfaces = _interface_cells(ranking, entries) if is_complex else {}
        decimals |= {name: 2 for cells in interfaces.values() for name in cells}
        rows = [
            _inserted(row, interfaces.get(entry.name, {}), _as_text(expected.get(entry.position)))
            for row, entry in zip(rows, entries, strict=True)
        ]
    # Of the predictors' numbers, the one that most models have always stays.
    fullest = sorted(unasked, key=lambda name: -sum(row.get(name) is not None for row in rows))
    _print_fitted(rows, [*DROPPED_FIRST, *fullest[:0:-1]] if is_complex else [], decimals)


def _print_fitted(rows: list[Row], optional: Sequence[str], decimals: Mapping[str, int]) -> None:
    """In a terminal that is too narrow, optional columns make way, and then names are shortened."""
    width, widths = terminal_width(), column_widths(rows, decimals)
    if not rows or width is None or sum(widths.values()) - 2 <= width:
        print_table(rows, decimals)
        return
    needed, dropped = min(widths.pop("model") - 2, SHORTEST_NAME), []
    for name in optional:
        if name in widths and width - sum(widths.values()) < needed:
            dropped.append(name)
            del widths[name]
    names = list(dict.fromkeys(row["model"] for row in rows))
    short = shortened(names, max(width - sum(widths.values()), SHORTEST_NAME))
    print_table([row | {"model": short[row["model"]]} for row in _without(rows, dropped)], decimals)
    if dropped:
        note(f"A wider terminal would also show: {', '.join(dropped)}.")
    if any(name != text for name, text in short.items()):
        note(f"{GAP} stands for part of a name; --format tsv has them whole. The first is {names[0]}")


def _interface_cells(ranking: Ranking, entries: Sequence[Entry]) -> dict[str, Row]:
    """By model: each interface's probability or, where there are many, the least likely one.

    With a nucleic acid there is no probability, so agreement takes its place, under its own name.
    """
    is_nucleic = ranking.pool.target.has_nucleic_acid
    found: dict[str, Row] = {}
    for row in table_rows([ranking], "interface", entries=entries):
        found.setdefault(row["model"], {})[row["chains"]] = row["agreement" if is_nucleic else "probability"]
    labels = sorted({label for own in found.values() for label in own})
    if all(len(own) == 1 for own in found.values()):
        return {
            name: {"interface": label} | ({"agreement": value} if is_nucleic else {})
            for name, own in found.items()
            for label, value in own.items()
        }
    if len(labels) <= MOST_INTERFACE_COLUMNS:
        prefix = "agreement " * is_nucleic
        return {name: {prefix + label: own.get(label) for label in labels} for name, own in found.items()}
    column = "least agreement" if is_nucleic else WEAKEST
    return {name: {column: _weakest(own)} for name, own in found.items()}


def _weakest(interfaces: Row) -> str:
    known = [(value, label) for label, value in interfaces.items() if value is not None]
    return "{1} {0:.2f}".format(*min(known)) if known else ""


def _inserted(row: Row, interfaces: Row, expected: Row) -> Row:
    """The estimates stand together: after the probability, if there is one."""
    cells = list(row.items())
    place = list(row).index("probability") + 1 if "probability" in row else len(cells)
    return dict(cells[:place]) | interfaces | expected | dict(cells[place:])


def _without(rows: Sequence[Row], names: Sequence[str]) -> list[Row]:
    return [{name: value for name, value in row.items() if name not in names} for row in rows]


def _as_text(expectation: Expectation | None) -> Row:
    if expectation is None:
        return {}
    row: Row = {}
    estimates = {"DockQ": expectation.dockq, "GDT_TS": expectation.gdt_ts, "TM-score": expectation.tm_score}
    for label, estimate in estimates.items():
        if estimate:
            row |= _estimate_cells(label, estimate, 2, [90])
    if expectation.correct_residues:
        row |= _estimate_cells("correct residues", expectation.correct_residues, 0, [90, 95, 99])
    if expectation.clears_j0 is not None:
        row["clears J0"] = "yes" if expectation.clears_j0 else "no"
    return row


def _estimate_cells(label: str, estimate: Estimate, decimals: int, levels: Sequence[int]) -> Row:
    """The value with its first prediction interval, then a column for each wider one."""

    def interval(level: int) -> str:
        return "-".join(f"{bound:.{decimals}f}" for bound in estimate.intervals[level])

    first, *wider = levels
    cells = {f"expected {label} ({first}%)": f"{estimate.value:.{decimals}f} ({interval(first)})"}
    return cells | {f"{level}%": interval(level) for level in wider}
