"""Which models are of one target."""

import pytest

from metaserver.errors import InputError
from metaserver.structures.mapping.distinct_targets import distinct_targets, makeups_of, merged
from metaserver.structures.reading import read_paths
from tests.structures.files import OTHER_SEQUENCE, SEQUENCE, chain, changed, find, nucleic, pdb, ts, write
from tests.support.outside import unpacked

BAIT, PREY = chain(), chain(OTHER_SEQUENCE, "B", start=(0, 20, 0))
RNA = "GGCAUCGAUUGCAGUCCAUGAGCUACGGUA"


def with_prey(sequence):
    return pdb(BAIT, chain(sequence, "B", start=(0, 20, 0)))


def mutant(sequence, place):
    return sequence[:place] + ("W" if sequence[place] != "W" else "A") + sequence[place + 1 :]


def jobs(*texts, models=2):
    return {f"job{job}/m{model}.pdb": text for job, text in enumerate(texts) for model in range(models)}


def sizes(files):
    return [one.total.models for one in distinct_targets(merged(makeups_of(find(files).predictions)))]


DIFFERENT = {
    "another prey": (pdb(BAIT, PREY), with_prey(OTHER_SEQUENCE[::-1])),
    "one mutation": (pdb(BAIT, PREY), with_prey(mutant(OTHER_SEQUENCE, 20))),
    "a mutated first residue": (pdb(BAIT), pdb(chain(mutant(SEQUENCE, 0)))),
    "a mutation beside a tag that both have": (
        pdb(chain(SEQUENCE + "HHHHHH")),
        pdb(chain(mutant(SEQUENCE, 59) + "HHHHHH")),
    ),
    "a mutation and a tag": (pdb(BAIT), pdb(chain("MHHHHHH" + mutant(SEQUENCE, 30)))),
    "a mutation where the other has a tag": (
        pdb(chain(SEQUENCE + "LEHHHHHH")),
        pdb(chain(mutant(SEQUENCE, 59))),
    ),
    "a shorter loop": (pdb(BAIT), pdb(chain(SEQUENCE[:30] + SEQUENCE[33:]))),
    "another end": (pdb(chain(SEQUENCE + "DPWNHEYCTL")), pdb(chain(SEQUENCE + "KRMFAGGQSI"))),
    "tiled peptides": (with_prey(OTHER_SEQUENCE[:15]), with_prey(OTHER_SEQUENCE[2:17])),
    "a mutated peptide": (with_prey("GILGFVFTL"), with_prey("GILGFVATL")),
    "a mutated RNA": (pdb(nucleic(RNA)), pdb(nucleic(RNA[:12] + "C" + RNA[13:]))),
    "another RNA on one protein": (pdb(BAIT, nucleic(RNA)), pdb(BAIT, nucleic(RNA[::-1]))),
}
SAME = {
    "a tag": with_prey("MGSSHHHHHHSSG" + OTHER_SEQUENCE),
    "a tag in place of the first residues": with_prey("MHHHHHH" + OTHER_SEQUENCE[3:]),
    "a tag and spacer in place of the last": with_prey(OTHER_SEQUENCE[:-5] + "LEHHHHHH"),
    "trimmed ends": pdb(BAIT[8:], PREY[:-5]),
    "an unmodelled loop": pdb(BAIT[:20] + BAIT[28:], PREY),
    "an unknown residue": pdb(changed(BAIT, {7}, name="UNK"), PREY),
    "chains in another order": pdb(changed(PREY, chain="A"), changed(BAIT, chain="B")),
    "fused chains": pdb(BAIT + changed(PREY, chain="A", number=lambda row: row + 261)),
}


@pytest.mark.parametrize("case", DIFFERENT)
def test_sequences_that_differ_are_different_targets(tmp_path, case):
    files = jobs(*DIFFERENT[case])
    assert sizes(files) == [2, 2]
    with pytest.raises(InputError, match=r"2 different targets.*metaserver screen"):
        read_paths([write(tmp_path, files)])


@pytest.mark.parametrize("case", SAME)
def test_one_target_may_be_written_in_several_ways(case):
    assert sizes(jobs(pdb(BAIT, PREY), SAME[case])) == [4]


def test_a_stray_model_stays_but_a_job_of_mutants_does_not():
    wrong, usual = with_prey(mutant(OTHER_SEQUENCE, 20)), jobs(pdb(BAIT, PREY), models=15)
    assert sizes(usual | {"other/m0.pdb": wrong}) == [16]
    assert sizes(usual | {f"other/m{model}.pdb": wrong for model in range(5)}) == [15, 5]


def test_a_predictor_s_mutants_of_one_model_each_are_a_scan():
    def job(place):
        return {f"m{place}.pdb": "TITLE     ESMFOLD V1 PREDICTION\n" + pdb(chain(mutant(SEQUENCE, place)))}

    usual = jobs(pdb(BAIT), models=8)
    assert sizes(usual | job(10)) == [9]
    assert sizes(usual | job(10) | job(20)) == [8, 1, 1]


def test_a_trimmed_chain_that_fits_two_targets_joins_the_larger():
    tagged = pdb(chain(SEQUENCE + "LEHHHHHH"))
    assert sizes(jobs(tagged, pdb(BAIT), pdb(chain(mutant(SEQUENCE, 1))), pdb(BAIT[5:]))) == [6, 2]


def test_one_file_with_another_prey_is_odd_and_two_are_a_screen(tmp_path):
    write(tmp_path, jobs(pdb(BAIT, PREY), models=8) | {"one/m.pdb": with_prey(OTHER_SEQUENCE[::-1])})
    assert len(read_paths([tmp_path]).models) == 9
    with pytest.raises(InputError, match="3 different targets"):
        read_paths([write(tmp_path, {"two/m.pdb": with_prey("GILGFVFTL")})])


def test_a_design_with_one_model_is_no_stray_among_designs():
    designs = [with_prey(mutant(OTHER_SEQUENCE, place)) for place in range(10, 16)]
    assert sizes(jobs(*designs[1:], models=3) | {"last/m0.pdb": designs[0]}) == [3] * 5 + [1]


def test_neither_the_bait_alone_nor_a_partial_model_joins_two_targets(tmp_path):
    designs = [with_prey(mutant(OTHER_SEQUENCE, place)) for place in (20, 21)]
    files = jobs(*designs, pdb(BAIT)) | {"partial/m0.pdb": pdb(BAIT, PREY[:18] + PREY[24:])}
    assert sorted(sizes(files)) == [2, 2, 3]
    with pytest.raises(InputError, match="2 different targets"):
        read_paths([write(tmp_path, files)])


def test_casp_s_target_line_decides():
    other = chain(mutant(SEQUENCE, 20))
    assert sizes({"a_TS1": ts(BAIT), "b_TS1": ts(other)}) == [2]
    assert sizes({"a_TS1": ts(BAIT), "a_TS2": ts(BAIT), "b_TS1": ts(other, target="T2")}) == [2, 1]


def test_the_bait_s_fasta_does_not_merge_a_screen(tmp_path):
    with pytest.raises(InputError, match="2 different targets"):
        read_paths([write(tmp_path, jobs(*DIFFERENT["another prey"]) | {"bait.fasta": SEQUENCE})])


@pytest.mark.parametrize(("case", "targets"), [("bait-screen", 4), ("three-designs", 3)])
def test_real_screens_are_no_pool(case, targets):
    with pytest.raises(InputError, match=rf"{targets} different targets.*metaserver screen"):
        read_paths([unpacked("cases/cases.tar.xz") / case])
