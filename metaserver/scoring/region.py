"""A part of the target, such as one domain, to rank on."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from metaserver.errors import InputError
from metaserver.scoring.pair_table import runs
from metaserver.structures.model import Indexes, Model
from metaserver.structures.target import Subunit, Target

SPAN = re.compile(r"(?:(?P<chain>[A-Z]+):?)?(?:(?P<first>\d{1,9})(?:[-–](?P<last>\d{1,9}))?)?")
FEWEST_RESIDUES = 3


@dataclass(frozen=True, eq=False)
class Region:
    name: str  # in a normal form, so equal regions share stored values
    target: Target  # the part, as a target of its own
    residues: Indexes  # its rows in the whole target's arrays
    chains: tuple[int, ...]  # the whole target's chains that it touches

    def cut(self, model: Model) -> Model:
        arrays = ("ca", "cb", "confidence", "numbers", "insertion_codes")
        parts = {name: whole[self.residues] for name in arrays if (whole := getattr(model, name)) is not None}
        return replace(model, chain_ids=tuple(model.chain_ids[chain] for chain in self.chains), **parts)


def parse_region(text: str, target: Target) -> Region:
    """Read `10-120,150-200` or, for a complex, `A:10-120,B`. A chain stands for all its equal copies.

    Residues count from 1 along the target's sequence.
    """
    chosen = [np.zeros(len(subunit.sequence), bool) for subunit in target.subunits]
    for span in "".join(text.upper().split()).split(","):
        subunit, residues = _parse_span(span, target)
        chosen[subunit][residues] = True

    subunits = tuple(
        Subunit("".join(np.array(list(subunit.sequence))[mask]), subunit.copies)
        for subunit, mask in zip(target.subunits, chosen, strict=True)
        if mask.any()
    )
    rows = np.flatnonzero(np.concatenate([chosen[chain.subunit] for chain in target.chains]))
    if len(rows) < FEWEST_RESIDUES:
        raise InputError(f"range {text!r}: a superposition needs at least {FEWEST_RESIDUES} residues")
    chains = tuple(index for index, chain in enumerate(target.chains) if chosen[chain.subunit].any())
    return Region(_normal_form(chosen, target), Target(target.id, subunits), rows, chains)


def _parse_span(span: str, target: Target) -> tuple[int, slice]:
    match = SPAN.fullmatch(span)
    if not span or not match:
        raise InputError(f"range {span!r}: write it as 10-120, or for a complex as A:10-120")
    if not match["chain"] and len(target.subunits) > 1:
        raise InputError(f"range {span!r}: name the chain, as in A:{span}")
    chain = next((chain for chain in target.chains if chain.id == (match["chain"] or "A")), None)
    if chain is None:
        raise InputError(f"range {span!r}: {target.id} has no chain {match['chain']}")
    first, last = int(match["first"] or 1), int(match["last"] or match["first"] or len(chain.sequence))
    if not 1 <= first <= last <= len(chain.sequence):
        raise InputError(f"range {span!r}: residues run from 1 to {len(chain.sequence)}")
    return chain.subunit, slice(first - 1, last)


def _normal_form(chosen: list[np.ndarray], target: Target) -> str:
    spans = []
    for subunit, copies in groupby(target.chains, lambda chain: chain.subunit):
        prefix = f"{next(copies).id}:" if len(target.subunits) > 1 else ""
        spans += [f"{prefix}{start + 1}-{stop}" for start, stop in runs(chosen[subunit])]
    return ",".join(spans)
