"""mmCIF text: cut into models, with the columns that gemmi insists on filled in."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import gemmi

from metaserver.errors import InputError
from metaserver.structures.io.alternatives import with_alternatives_in_place
from metaserver.structures.io.mmcif_rows import without_plain_atoms
from metaserver.wording import printable

_SITE = "_atom_site."
_STAND_INS = {
    "label_asym_id": "auth_asym_id",
    "label_atom_id": "auth_atom_id",
    "label_comp_id": "auth_comp_id",
    "label_seq_id": "auth_seq_id",
    "auth_seq_id": "label_seq_id",
}
_DEFAULTS = {"id": "0", "type_symbol": "X", "label_alt_id": "."}
_BLOCK_START = re.compile(rb"(?im)^[ \t]*data_")


class MmcifText:
    stops_abruptly = False  # a cut-off table is already an error

    def __init__(self, text: bytes) -> None:
        first_atom = text.find(b"\nATOM ")
        self.header = text[:first_atom] if first_atom > 0 else text
        self._text = _without_prose(text)

    @cached_property
    def _whole(self) -> list[gemmi.Structure]:
        return _structures(self._text)

    @cached_property
    def _traced(self) -> list[gemmi.Structure]:
        shorter = without_plain_atoms(self._text)
        with suppress(InputError):  # the whole text's complaint has the right line number
            return _structures(shorter) if shorter else self._whole
        return self._whole

    @property
    def model_count(self) -> int:
        return sum(map(len, self._traced))

    def blocks(self) -> Iterator[tuple[int, bytes]]:
        """Each model's number, and a file of its own that holds it."""
        for structure in self._whole:
            for model in structure:
                single = gemmi.Structure()
                single.add_model(model)
                single.setup_entities()
                yield model.num, single.make_mmcif_document().as_string().encode()

    def structure(self, *, all_atoms: bool) -> gemmi.Structure:
        """The first model. Unless all are asked for, it may lack atoms that a trace has no use for."""
        structures = self._whole if all_atoms else self._traced
        structure = structures[0] if structures else gemmi.Structure()
        del structure[1:]
        return structure

    def symmetry(self) -> gemmi.Structure:
        """A structure with the file's assemblies and unit cell."""
        return self._whole[0]


def _without_prose(text: bytes) -> bytes:
    """From the first data block on. After a mail's greeting, what follows the atoms is its signature."""
    if not (start := _BLOCK_START.search(text)):
        return b"data_model\n" + text
    last_atom = max(text.rfind(b"\nATOM "), text.rfind(b"\nHETATM ")) if start.start() else -1
    if last_atom > 0 and re.search(rb"(?m)^[^#\s]", text[: start.start()]):
        text = text[:last_atom] + b"\n" + text[last_atom + 1 :].partition(b"\n")[0]
    return text[start.start() :]


def _structures(text: bytes) -> list[gemmi.Structure]:
    """One for each data block that has atoms."""
    try:
        document = gemmi.cif.read_string(text, check_level=0)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"damaged or cut-off mmCIF ({printable(str(error)[:200])})") from error
    return [_structure(block) for block in document if block.find_values(f"{_SITE}Cartn_x")]


def _structure(block: gemmi.cif.Block) -> gemmi.Structure:
    loop = block.find_values(f"{_SITE}Cartn_x").get_loop()
    if loop is None or not loop.length():
        raise InputError("damaged or cut-off mmCIF (it has no table of atoms)")
    present = _columns(loop)
    for name in sorted((_STAND_INS.keys() | _DEFAULTS.keys()) - present.keys()):
        loop.add_columns([_SITE + name], _DEFAULTS.get(name, "."))
    columns = _columns(loop)
    for name, stand_in in _STAND_INS.items():
        if stand_in in present and gemmi.cif.is_null(loop[0, columns[name]]):
            _copy_column(loop, columns[stand_in], columns[name])
    structure = gemmi.make_structure_from_block(block)
    if "label_seq_id" in present and _has_merged_residues(structure):
        _copy_column(loop, columns["label_seq_id"], columns["auth_seq_id"])
        structure = gemmi.make_structure_from_block(block)
    return with_alternatives_in_place(structure)


def _columns(loop: gemmi.cif.Loop) -> dict[str, int]:
    return {tag.lower().removeprefix(_SITE): index for index, tag in enumerate(loop.tags)}


def _copy_column(loop: gemmi.cif.Loop, source: int, destination: int) -> None:
    for row in range(loop.length()):
        if not gemmi.cif.is_null(value := loop[row, source]):
            loop[row, destination] = value


def _has_merged_residues(structure: gemmi.Structure) -> bool:
    """gemmi takes residues of one name and number for one, which shows as a second Cα."""
    alpha_carbons = gemmi.Selection("//*/*/CA:").copy_structure_selection(structure)
    return any(max(map(len, chain), default=0) > 1 for model in alpha_carbons for chain in model)
