"""mmCIF text: cut into models, with the columns that gemmi insists on filled in."""

from __future__ import annotations

import re
from collections.abc import Iterator

import gemmi

from metaserver.errors import InputError

_SITE = "_atom_site."
_STAND_INS = {
    "label_asym_id": "auth_asym_id",
    "label_atom_id": "auth_atom_id",
    "label_comp_id": "auth_comp_id",
    "label_seq_id": "auth_seq_id",
    "auth_seq_id": "label_seq_id",
}
_DEFAULTS = {"id": "0", "type_symbol": "X", "label_alt_id": ".", "label_asym_id": "A"}
_BLOCK_START = re.compile(rb"(?im)^[ \t]*data_")


class MmcifText:
    def __init__(self, text: bytes) -> None:
        start = _BLOCK_START.search(text)
        self.text = text[start.start() :] if start else b"data_model\n" + text
        first_atom = text.find(b"\nATOM ")
        self.header = text[:first_atom] if first_atom > 0 else text
        try:
            document = gemmi.cif.read_string(self.text, check_level=0)
        except (ValueError, RuntimeError) as error:
            raise InputError(f"damaged or cut-off mmCIF ({str(error)[:200]})") from error
        self._blocks = [block for block in document if block.find_values(f"{_SITE}Cartn_x")]
        self._document = document  # owns the blocks
        self._models = [_structure(block) for block in self._blocks]

    @property
    def model_count(self) -> int:
        return sum(map(len, self._models))

    def blocks(self) -> Iterator[tuple[int, bytes]]:
        """Each model's number, and a file of its own that holds it."""
        for structure in self._models:
            for model in structure:
                single = gemmi.Structure()
                single.add_model(model)
                single.setup_entities()
                yield model.num, single.make_mmcif_document().as_string().encode()

    def structure(self, *, all_atoms: bool) -> gemmi.Structure:
        """The first model, always with all its atoms: they have been parsed already."""
        structure = self._models[0] if self._models else gemmi.Structure()
        del structure[1:]
        return structure


def _structure(block: gemmi.cif.Block) -> gemmi.Structure:
    table = block.find_mmcif_category(_SITE)
    table.ensure_loop()
    present = {tag.removeprefix(_SITE).lower() for tag in table.tags}
    for name in (_STAND_INS.keys() | _DEFAULTS.keys()) - present:
        table.loop.add_columns([_SITE + name], _DEFAULTS.get(name, "."))
        if _STAND_INS.get(name) in present:
            column = block.find_values(_SITE + name)
            for row, value in enumerate(block.find_values(_SITE + _STAND_INS[name])):
                column[row] = value
    return gemmi.make_structure_from_block(block)
