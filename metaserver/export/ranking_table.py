"""A ranking as a table, with a row for each model, interface or residue."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from metaserver.errors import InputError
from metaserver.export.chain_names import shared_names
from metaserver.export.score_columns import highest_across, score_values
from metaserver.export.tables import (
    SINGLE_MODEL_PREFIX,
    TRUTH_PREFIX,
    Level,
    Row,
    cell_number,
    check_level,
    ranking_rows,
)
from metaserver.scoring.analysis.clusters import Clustering
from metaserver.scoring.analysis.true_scores import fit_entries, true_measures
from metaserver.scoring.estimates.interfaces import assembly_probabilities, interface_estimates
from metaserver.scoring.estimates.residues import expected_lddt
from metaserver.scoring.local import MOST_REFERENCES, local_consensus
from metaserver.scoring.natives import NativeFit
from metaserver.scoring.quality_scores import QualityValues
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.arrays import Floats
from metaserver.structures.mapping.natives import Native
from metaserver.structures.target import Interface, residue_label

OWN_COLUMNS = {"model", "rank", "server", "score", "chains", "chain", "residue", "cluster"}
ESTIMATES = {"probability", "dockq", "lddt", "agreement"}


@dataclass(frozen=True)
class Columns:
    """What a table has beside the ranking's own columns."""

    scores: Sequence[str] = ()  # single-model scores
    settings: Mapping[str, Any] = field(default_factory=dict)  # their parameters, by `quality.key`
    clustering: Clustering | None = None
    native: Native | None = None


def table_rows(
    rankings: Sequence[Ranking],
    by: Level = "model",
    columns: Columns = Columns(),
    entries: Sequence[Entry] | None = None,
) -> list[Row]:
    """Of some entries of the first ranking, or of all. The other rankings add columns to a model's row."""
    return list(lazy_rows(rankings, by, columns, entries))


def lazy_rows(
    rankings: Sequence[Ranking], by: Level, columns: Columns, entries: Sequence[Entry] | None
) -> Iterable[Row]:
    """The same rows, to be gone through once. Those of residues are made as they are asked for."""
    ranking = rankings[0]
    check_level(by)
    if by == "interface" and not ranking.pool.target.is_complex:
        raise InputError(f"{ranking.pool.target.id} is ranked as one chain, so it has no interface")
    entries = ranking.entries if entries is None else entries
    if not entries:
        return []
    taken = {*OWN_COLUMNS, *ESTIMATES, *(each.spec.method for each in rankings if by == "model")}
    scores = {
        SINGLE_MODEL_PREFIX * (name in taken) + name: score_values(ranking, entries, name, columns.settings)
        for name in columns.scores
    }
    fit = fit_entries(ranking, entries, columns.native) if columns.native else None
    if by == "model":
        return _model_rows(rankings, entries, scores, fit, columns.clustering)
    rows: Iterable[Row] = (_interface_rows if by == "interface" else _residue_rows)(
        ranking, entries, scores, fit
    )
    if columns.clustering:
        labels = _cluster_labels(columns.clustering)
        rows = (row | {"cluster": labels.get(row["model"])} for row in rows)
    return rows


def interface_label(ranking: Ranking, entry: Entry, sides: Interface) -> str:
    """Such as `A:B` or `H,L:A`, in the target's names. Equal chains keep their own."""
    names = shared_names(entry.model, ranking.pool.target)
    labels = [",".join(sorted(names[chain] or "-" for chain in side)) for side in sides]
    return ":".join(labels if ranking.pool.target.interface else sorted(labels))


def sources_in_words(sources: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ({models})" for name, models in sources.items())


def _model_rows(
    rankings: Sequence[Ranking],
    entries: Sequence[Entry],
    scores: Mapping[str, QualityValues],
    fit: NativeFit | None,
    clustering: Clustering | None,
) -> list[Row]:
    ranking, target = rankings[0], rankings[0].pool.target
    by_name = {row["model"]: row for row in ranking_rows(rankings)}
    added: dict[str, Iterable[object]] = {}
    labels = list(map(_cluster_labels(clustering).get, (each.name for each in entries))) if clustering else []
    if clustering:
        added["cluster"] = labels
    if ranking.pool.whole.target.is_complex:
        added["probability"] = _cells(assembly_probabilities(ranking, entries))
    if clustering and target.interface:
        poses = [clustering.clusters[label - 1] if label else None for label in labels]
        added["cluster_size"] = [pose and pose.size for pose in poses]
        added["cluster_sources"] = [pose and sources_in_words(pose.sources) for pose in poses]
    added |= {name: _cells(values.per_model) for name, values in scores.items()}
    if fit:
        added |= {
            TRUTH_PREFIX + name: _cells(true) for name, true in fit.scores(true_measures(target)).items()
        }
    cells = {name: iter(column) for name, column in added.items()}
    return [by_name[entry.name] | {name: next(cells[name]) for name in cells} for entry in entries]


def _interface_rows(
    ranking: Ranking, entries: Sequence[Entry], scores: Mapping[str, QualityValues], fit: NativeFit | None
) -> list[Row]:
    target, true = ranking.pool.target, _true_dockq(fit) if fit else None

    def score(values: QualityValues, row: int, sides: Interface) -> float | None:
        if target.interface or values.per_chain_pair is None:
            return cell_number(values.per_model[row])
        return cell_number(float(highest_across(values.per_chain_pair[row], sides)))

    rows = []
    for row, (entry, found) in enumerate(zip(entries, interface_estimates(ranking, entries), strict=True)):
        own = [
            {
                "model": entry.name,
                "chains": interface_label(ranking, entry, each.sides),
                "probability": cell_number(each.probability),
                "dockq": cell_number(each.dockq),
                **{name: score(values, row, each.sides) for name, values in scores.items()},
                **({"agreement": cell_number(each.agreement)} if target.has_nucleic_acid else {}),
                **({f"{TRUTH_PREFIX}dockq": cell_number(true[each.sides][row])} if true else {}),
            }
            for each in found
        ]
        rows += sorted(own, key=lambda each: str(each["chains"]))
    return rows


def _true_dockq(fit: NativeFit) -> dict[Interface, Floats]:
    """It is 0 for chains that the native has, but holds apart."""
    target = fit.target
    interfaces: list[Interface] = [
        ((one,), (other,)) for one, other in combinations(range(len(target.chains)), 2)
    ]
    if target.interface:
        interfaces, columns = [target.interface], fit.scores(["dockq"])["dockq"][None]
    else:
        columns = fit.by_chain_pair("dockq").T
    has = np.logical_or.reduceat([part.present for part in fit.parts], target.chain_starts[:-1], axis=1)
    return {
        (one, other): np.where(has.take(one, 1).any(1) & has.take(other, 1).any(1), np.fmax(true, 0), true)
        for (one, other), true in zip(interfaces, columns, strict=True)
    }


def _residue_rows(
    ranking: Ranking, entries: Sequence[Entry], scores: Mapping[str, QualityValues], fit: NativeFit | None
) -> Iterator[Row]:
    pool, whole = ranking.pool, ranking.on_whole_target()
    expected = expected_lddt(whole, [whole.by_position[entry.position] for entry in entries])
    if region := pool.region:
        places = [region.places(pool.whole.models[entry.position])[0] for entry in entries]
        expected = np.take_along_axis(expected, np.array(places), axis=1)
    columns = {"lddt": expected, "agreement": local_consensus(ranking, entries, "s-score", MOST_REFERENCES)}
    for name, values in scores.items():
        of_model = np.broadcast_to(values.per_model[:, None], expected.shape)
        columns[name] = of_model if values.per_residue is None else values.per_residue
    if fit:
        columns[f"{TRUTH_PREFIX}lddt"] = fit.by_residue("lddt")

    header = ["model", "chain", "residue", *columns]
    numbers = np.array([residue_label(number) for number in pool.target.residue_numbers])
    for row, entry in enumerate(entries):
        chains = np.repeat(shared_names(entry.model, pool.target), np.diff(pool.target.chain_starts))
        order = np.argsort(chains, kind="stable")
        order = order[entry.model.present[order]]
        labels = [entry.name] * len(order), chains[order].tolist(), numbers[order].tolist()
        cells = zip(*labels, *(_cells(values[row, order]) for values in columns.values()), strict=True)
        yield from map(dict, map(partial(zip, header), cells))


def _cluster_labels(clustering: Clustering) -> dict[str, int]:
    return {entry.name: label for entry, label in zip(clustering.entries, clustering.labels, strict=True)}


def _cells(values: np.ndarray) -> list[float | None]:
    """As `cell_number`, for a whole column."""
    return [None if value != value else value for value in values.astype(float).round(6).tolist()]
