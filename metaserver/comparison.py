"""Models against one reference, by every similarity."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import Any, overload

from metaserver.config.root import Config
from metaserver.errors import InputError, PluginFailed
from metaserver.export.tables import Level, Row, cell_number, check_level
from metaserver.local_engine import PathLike, Plugins, as_config, engine_for, given_target
from metaserver.local_reading import processes_for
from metaserver.scoring.engine import Engine
from metaserver.scoring.natives import NativeFit, fit_native
from metaserver.structures.arrays import Floats
from metaserver.structures.batches import Processes
from metaserver.structures.file_parser import FileParser
from metaserver.structures.files import RawFile
from metaserver.structures.io.trace import Trace
from metaserver.structures.mapping.chain_assignment import find_chains
from metaserver.structures.mapping.infer_target import infer_copies
from metaserver.structures.mapping.natives import Native, map_structure
from metaserver.structures.mapping.to_target import own_copies
from metaserver.structures.model import Model
from metaserver.structures.prediction import Prediction
from metaserver.structures.reading import parse_paths
from metaserver.structures.single_files import IsArchive, read_file, read_structure, read_structures
from metaserver.structures.target import Target

CAPRI_CLASS, CAPRI_CLASSES = "capri-class", ("incorrect", "acceptable", "medium", "high")
FIRST_COLUMNS = "dockq", CAPRI_CLASS, "fnat", "irmsd", "lrmsd", "ics", "ips"  # of an interface
FEWER_CHAINS = (
    "has fewer chains than other models and is scored on those alone; "
    "give the sequences and the stoichiometry to hold all to one target"
)


@dataclass(frozen=True)
class Comparison:
    """One model against the reference."""

    scores: dict[str, float | None]  # by similarity; None where it does not apply or its plugin fails
    shared_residues: int  # how many residues both have
    reference_residues: int  # how many the reference has
    notes: list[str]  # remarks on the two files, and plugins' failures
    model: str = ""  # the model's path
    # Pairs of the model's chain and the reference's.
    chain_mapping: list[tuple[str, str]] = field(default_factory=list)
    assembly: str = ""  # the assembly that the reference's chains are from
    interfaces: list[Row] = field(default_factory=list)  # the rows of `by="interface"`
    residues: list[Row] = field(default_factory=list)  # the rows of `by="residue"`


@overload
def compare(model: PathLike, reference: PathLike, **options: Any) -> Comparison: ...
@overload
def compare(
    model: list[Any] | tuple[PathLike, ...], reference: PathLike, **options: Any
) -> list[Comparison]: ...
def compare(  # type: ignore[misc]
    model: PathLike | Sequence[PathLike],
    reference: PathLike,
    *,
    by: Level = "model",
    sequence: PathLike | None = None,
    stoichiometry: str | None = None,
    threads: int | None = None,
    config: PathLike | Config | None = None,
    plugins: Plugins = None,
    engine: Engine | None = None,
    skipped: Callable[[str], None] | None = None,
) -> Comparison | list[Comparison]:
    """Score a model's file against a reference's, such as the native structure.

    A list of files, folders and archives gives a list of comparisons. A file among them that can't be used
    raises InputError, unless `skipped` is there to be told why.
    Residues are matched by sequence, and scores are divided by the reference's length.
    """
    check_level(by)
    config, given = as_config(config), given_target(sequence, stoichiometry)
    native, skipped = Native(read_file(Path(reference))), skipped or _fail
    found: dict[int, Comparison] = {}
    with engine_for(config, threads, plugins, engine) as engine:
        if isinstance(model, str | os.PathLike):
            structures, skipped = [read_structure(read_file(Path(model)), "auto")], _fail
        else:
            parser = FileParser(config.limits, engine.registry.known_predictors)
            structures = list(_structures(list(map(Path, model)), parser, processes_for(engine), skipped))

        by_target: dict[Target, dict[int, Model]] = defaultdict(dict)
        for row, (prediction, trace) in enumerate(structures):
            try:
                target = _completed(given, trace) if given else native.target_for(trace)
                mapped = map_structure(prediction, trace, target)
            except InputError as error:
                skipped(str(error))
            else:
                by_target[target][row] = mapped
        for target, models in by_target.items():
            fit = fit_native(engine, native, target, list(models.values()))
            has_fewer_chains = any(len(target.chains) < len(other.chains) for other in by_target)
            found.update(zip(models, _comparisons(fit, by, has_fewer_chains), strict=True))
    return found[0] if isinstance(model, str | os.PathLike) else [found[row] for row in sorted(found)]


def _fail(reason: str) -> None:
    raise InputError(reason)


def _structures(
    paths: Sequence[Path], parser: FileParser, processes: Processes, skipped: Callable[[str], None]
) -> Iterator[tuple[Prediction, Trace]]:
    """Each file's first model, and all that a folder or an archive has."""
    files = [RawFile.on_disk(str(path), path) for path in paths if not path.is_dir()]
    first_models = dict(zip(files, read_structures(files, processes), strict=True))
    for path in paths:
        found = first_models.get(RawFile.on_disk(str(path), path))
        if found is None or isinstance(found, IsArchive):
            _, intake = parse_paths([path], parser, processes)
            for receipt in intake.receipts:
                if receipt.status == "refused":
                    skipped(f"{path / receipt.path}: {receipt.detail}")
            for one in sorted(intake.attributed(), key=lambda one: one.path):
                if one.trace and not one.unused:
                    yield replace(one, path=str(path / one.path)), one.trace
        elif isinstance(found, InputError):
            skipped(str(found))
        else:
            yield found


def _completed(target: Target, model: Trace) -> Target:
    """With the model's number of copies, where the sequences don't say."""
    return infer_copies(target, [own_copies(model, find_chains(model, target.subunits), target)])


def _comparisons(fit: NativeFit, by: Level, has_fewer_chains: bool) -> Iterator[Comparison]:
    registry, failures = fit.engine.registry, []
    scores: dict[str, Floats] = {}
    details: dict[str, Floats] = {}
    for plugin in registry.similarities.values():
        measures = [measure for measure in plugin.measures if registry.measures.get(measure.name) is measure]
        try:
            scores |= fit.scores([measure.name for measure in measures])
            if by == "interface":
                details |= {one.name: fit.by_chain_pair(one.name) for one in measures if one.per_chain_pair}
            elif by == "residue":
                details |= {one.name: fit.by_residue(one.name) for one in measures if one.per_residue}
        except PluginFailed as failure:
            failures.append(str(failure))
    for row, (model, part) in enumerate(zip(fit.models, fit.parts, strict=True)):
        notes = [f"{Path(one.prediction.path).name}: {note}" for one in (model, part) for note in one.notes]
        notes += [f"{Path(model.prediction.path).name}: {FEWER_CHAINS}"] * has_fewer_chains
        own = {name: values[row] for name, values in details.items()}
        chains = zip(model.chain_ids, part.chain_ids, strict=True)
        yield Comparison(
            {name: cell_number(scores[name][row]) if name in scores else None for name in registry.measures},
            int((model.present & part.present).sum()),
            int(part.present.sum()),
            [*notes, *failures],
            model.prediction.path,
            sorted((one, other) for one, other in chains if one is not None and other is not None),
            fit.assemblies[row].description,
            _interface_rows(model, part, own) if by == "interface" else [],
            _residue_rows(model, part, own) if by == "residue" else [],
        )


def _interface_rows(model: Model, part: Model, details: Mapping[str, Floats]) -> list[Row]:
    """The reference's interfaces, and those that only the model has."""
    rows = []
    for column, pair in enumerate(combinations(range(len(model.chain_ids)), 2)):
        values: Row = {name: cell_number(values[column]) for name, values in details.items()}
        if any(value is not None for value in values.values()):
            if (capri_class := values.get(CAPRI_CLASS)) is not None:
                values[CAPRI_CLASS] = CAPRI_CLASSES[int(capri_class)]
            chains = sorted(pair, key=lambda chain: model.chain_ids[chain] or "~")
            own, theirs = (":".join(one.chain_ids[chain] or "-" for chain in chains) for one in (model, part))
            ordered = {name: values[name] for name in FIRST_COLUMNS if name in values} | values
            rows.append({"chains": own, "reference_chains": theirs, **ordered})
    return sorted(rows, key=lambda row: row["chains"])


def _residue_rows(model: Model, part: Model, details: Mapping[str, Floats]) -> list[Row]:
    """The model's residues in its file's order, each under both files' names."""
    chain_of = model.target.chain_of_row
    return [
        {
            "chain": model.chain_ids[chain_of[residue]],
            "residue": model.residue_label(residue),
            "reference_chain": part.chain_ids[chain_of[residue]] if part.present[residue] else None,
            "reference_residue": part.residue_label(residue) if part.present[residue] else None,
            **{name: cell_number(values[residue]) for name, values in details.items()},
        }
        for residue in sorted(model.present.nonzero()[0].tolist(), key=model.source_rows.__getitem__)
    ]
