"""Models as the arrays that similarities take, with each pair's equal chains matched."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from metaserver.hookspecs import Floats, Indexes, Ligand, Model, Need, PairBatch, Target

BYTES_AT_ONCE = 64 << 20  # of models in one task, and of their reordered copies in one batch


def models_at_once(target: Target, needs: Collection[Need]) -> int:
    """How many models fit in one task. It is never less than a pair."""
    floats = 6 * target.length
    floats += 3 * len(target.atoms.names) if "atoms" in needs else 0
    floats += target.length**2 if "pae" in needs else 0
    return max(2, BYTES_AT_ONCE // (4 * floats))


@dataclass(frozen=True)
class Stack:
    target: Target
    ca: Floats  # (M, L, 3)
    cb: Floats
    fingerprints: Indexes  # (M,)
    needs: frozenset[Need] = frozenset()
    atoms: Floats | None = None  # (M, A, 3)
    ligands: Sequence[Sequence[Ligand]] = ()
    pae: Sequence[Floats | None] = ()
    chain_order: Indexes | None = None  # (M, chains)

    @classmethod
    def of(cls, target: Target, models: Sequence[Model], needs: Collection[Need] = ()) -> Stack:
        return cls(
            target,
            np.array([model.ca for model in models]),
            np.array([model.cb for model in models]),
            np.array([model.fingerprint for model in models]),
            frozenset(needs),
            np.array([model.atoms for model in models]) if "atoms" in needs else None,
            [model.ligands for model in models] if "ligands" in needs else (),
            [model.pae for model in models] if "pae" in needs else (),
            np.array([_chain_order(model) for model in models]) if "atoms" in needs else None,
        )

    def is_reversed(self, first: Indexes, second: Indexes) -> np.ndarray:
        """A search is not exactly symmetric, so coordinates decide who goes first, not time of arrival."""
        return self.fingerprints[first] > self.fingerprints[second]

    def in_fixed_order(self, first: Indexes, second: Indexes) -> tuple[Indexes, Indexes]:
        swap = self.is_reversed(first, second)
        return np.where(swap, second, first), np.where(swap, first, second)

    def chain_mappings(self, first: Indexes, second: Indexes, against_native: bool = False) -> Indexes:
        """(P, chains): the chain of each second model that is matched with each chain of the first."""
        from metaserver.geometry.chain_matching import match_chains

        subunits = np.array([chain.subunit for chain in self.target.chains])
        pairs = (first, second) if against_native else self.in_fixed_order(first, second)
        mappings = match_chains(self.ca, *pairs, self.target.chain_starts, subunits)
        return inverted_where(pairs[0] != first, mappings)

    def residue_mappings(self, chain_mappings: Indexes) -> Indexes:
        """(P, L): the same, residue by residue."""
        return spread_mappings(chain_mappings, self.target.chain_starts)

    def batches(
        self, first: Indexes, second: Indexes, against_native: bool = False, mappings: Indexes | None = None
    ) -> Iterator[PairBatch]:
        """The pairs in order, in one batch or several. Without `mappings`, chains are matched here."""
        if not self.target.has_equal_chains:
            yield self._batch(first, second, against_native)
            return
        if mappings is None:
            mappings = self.chain_mappings(first, second, against_native)
        unchanged = np.arange(len(self.target.chains))
        as_they_are = np.column_stack([np.arange(len(self.ca)), np.tile(unchanged, (len(self.ca), 1))])
        # A copy is a model and an order of its chains.
        copies, which = _unique_rows(np.vstack([as_they_are, np.column_stack([second, mappings])]))
        pairs = np.column_stack([which[first], which[len(self.ca) :]])
        while len(pairs):
            size = _pairs_that_fit(pairs, models_at_once(self.target, self.needs))
            used, places = np.unique(pairs[:size].T, return_inverse=True)
            firsts, seconds = places.reshape(2, -1)
            yield self._reordered(copies[used, 0], copies[used, 1:])._batch(firsts, seconds, against_native)
            pairs = pairs[size:]

    def _batch(self, first: Indexes, second: Indexes, against_native: bool) -> PairBatch:
        return PairBatch(
            target=self.target,
            ca=self.ca,
            cb=self.cb,
            first=first,
            second=second,
            against_native=against_native,
            chain_order=self.chain_order,
            needed={need: getattr(self, need) for need in self.needs},
        )

    def _reordered(self, models: Indexes, chain_mappings: Indexes) -> Stack:
        target, rows = self.target, self.residue_mappings(chain_mappings)
        atoms = self.atoms
        if atoms is not None:
            atoms = _take(
                atoms, models, spread_mappings(chain_mappings, target.atoms.starts[target.chain_starts])
            )
        paes = [self.pae[model] for model in models] if self.pae else []
        return Stack(
            target,
            _take(self.ca, models, rows),
            _take(self.cb, models, rows),
            self.fingerprints[models],
            self.needs,
            atoms,
            [self.ligands[model] for model in models] if self.ligands else (),
            [pae if pae is None else pae[np.ix_(own, own)] for pae, own in zip(paes, rows, strict=False)],
            None if self.chain_order is None else self.chain_order[models[:, None], chain_mappings],
        )


def joined(batches: Iterable[Mapping[str, Floats]]) -> dict[str, Floats]:
    """Each measure's values, from those of the batches in order."""
    parts = list(batches)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _chain_order(model: Model) -> list[int]:
    places: dict[str | None, int] = {name: place for place, name in enumerate(model.file_chain_ids)}
    return [places.get(name, chain) for chain, name in enumerate(model.chain_ids)]


def inverted_where(is_reversed: np.ndarray, mappings: Indexes) -> Indexes:
    """The chain mappings of pairs, some of which are turned round."""
    mappings = mappings.copy()
    mappings[is_reversed] = np.argsort(mappings[is_reversed], axis=1)
    return mappings


def spread_mappings(chain_mappings: Indexes, chain_starts: Indexes) -> Indexes:
    """Mappings of chains as mappings of their residues, or of their atoms."""
    shifts = chain_starts[chain_mappings] - chain_starts[:-1]
    return np.repeat(shifts, np.diff(chain_starts), axis=1) + np.arange(chain_starts[-1])


def _take(points: Floats, models: Indexes, rows: Indexes) -> Floats:
    return points.reshape(-1, 3).take(models[:, None] * points.shape[1] + rows, axis=0)


def _unique_rows(table: Indexes) -> tuple[Indexes, Indexes]:
    """Several times quicker than `np.unique` along an axis."""
    as_bytes = np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}").ravel()
    _, firsts, which = np.unique(as_bytes, return_index=True, return_inverse=True)
    return table[firsts], which


def _pairs_that_fit(pairs: Indexes, most_models: int) -> int:
    first_uses = np.sort(np.unique(pairs.ravel(), return_index=True)[1])
    return len(pairs) if len(first_uses) <= most_models else int(first_uses[most_models]) // 2
