"""Whatever comes in, the readers give a result or a clear refusal."""

import os
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metaserver.errors import InputError
from metaserver.structures.io.fasta import parse_target
from metaserver.structures.mapping.atoms import all_atoms
from metaserver.structures.reading import map_predictions
from metaserver.structures.target import Subunit, Target
from tests.structures.files import SEQUENCE, chain, changed, find, mmcif, pdb, ts
from tests.support.archives import as_bytes, tar, zipped

bounded = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "100")), derandomize=True, deadline=None, database=None
)

SHORT = changed(chain(SEQUENCE[:12]), b_factor=lambda row: 50 + row, atoms=("CA", "CB"))
SEEDS = {
    "blocks_TS1": ts(SHORT, SHORT),
    "dimer.pdb": pdb(SHORT, changed(SHORT, chain="B", record="HETATM")),
    "model.cif": mmcif(SHORT),
    "models.cif": mmcif(SHORT, models=2),
    "pool.tar": tar({"a.pdb": pdb(SHORT)}, "")[:3500],
    "pool.tar.xz": tar({"a.pdb": pdb(SHORT)}, "xz"),
    "pool.zip": zipped({"a.pdb": pdb(SHORT)}),
    "mail.eml": "From: a@example.org\nContent-Transfer-Encoding: quoted-printable\n\n" + pdb(SHORT),
    "ranking_debug.json": '{"order": ["model_1"], "plddts": {"model_1": 70.5}}',
    "ranking_scores.csv": "seed,sample,ranking_score\n1,0,0.8\n",
}
TOKENS = [
    b"\n",
    b"\nMODEL 1\n",
    b"\nEND\n",
    b"\nTER\n",
    b"\nATOM",
    b"nan",
    b"-",
    b" ",
    b"?",
    b"9" * 12,
    b"1e99",
]
edits = st.lists(
    st.tuples(
        st.integers(0, 5000),
        st.integers(0, 90),
        st.sampled_from(TOKENS) | st.binary(max_size=3),
        st.booleans(),
    ),
    max_size=4,
)


def damaged(content, changes):
    for position, length, new, keeps_columns in changes:
        start = position % (len(content) + 1)
        content = content[:start] + new + content[start + (len(new) if keeps_columns else length) :]
    return content


@pytest.mark.parametrize("path", SEEDS)
@bounded
@given(changes=edits, has_sequence=st.booleans())
def test_damaged_file_gives_usable_models_or_a_receipt(path, changes, has_sequence):
    found = find({path: damaged(as_bytes(SEEDS[path]), changes)})
    reading = map_predictions(found.predictions, Target("T1", (Subunit(SEQUENCE[:12]),) * has_sequence))
    assert len(reading.receipts) == len(found.predictions)
    assert found.receipts or reading.receipts
    assert all(receipt.detail.isprintable() for receipt in found.receipts + reading.receipts)
    for model in reading.models:
        assert np.isfinite([model.ca[model.present], model.cb[model.present]]).all()
        assert sum(map(len, all_atoms(model, reading.target)[0])) == model.present.sum() > 0


@bounded
@given(text=st.text(">\n\r *:;1acgUMKVLé"), stoichiometry=st.none() | st.text("ABRn0129 "))
def test_any_text_gives_a_target_or_a_refusal(text, stoichiometry):
    with suppress(InputError):
        sequence = parse_target("T1", text, stoichiometry).sequence
        assert sequence.isascii() and sequence.isalpha() and sequence.isupper()
