"""Nucleic and hybrid targets, from the list or a query to the partners and the answer."""

import sqlite3
import sys
from contextlib import closing
from datetime import timedelta

import pytest
from aiohttp import web

from metaserver.answers.parsing import fields_in_mail, read_form
from metaserver.config.queries import FieldNames
from metaserver.registry import Registry
from metaserver.store.database import SCHEMAS
from metaserver.store.layout import CATALOGUE
from metaserver.store.records import TargetRecord, now
from metaserver.structures.files import RawFile
from metaserver.structures.target import Subunit
from tests.answers.test_answering import answers_in
from tests.answers.test_target_list import following, row
from tests.structures.files import SEQUENCE, chain, hetero, mmcif, nucleic, pdb
from tests.support.answering import QUERY, merged, serving
from tests.support.collecting import QUICK, until, website
from tests.support.organisers import query_mail, read_ts
from tests.support.outside import unpacked

RNA, DNA, UREA = "GGACUUCGGUCC", "AATAAAAGGAAG", "O=C(N)N"
HYBRID = f">protein\n{SEQUENCE}\n>guide\n{RNA}\n>template\n{DNA}\n>ion|ccd\nMG"
COPIES_A_MODEL = (
    "import shutil, sys; shutil.copy(sys.argv[1], sys.argv[2]); shutil.copy(sys.argv[3], sys.argv[4])"
)


def model(seed):
    dna = nucleic([f"D{base}" for base in DNA], "C", seed + 1, (0, 30, 0))
    return chain(SEQUENCE, "A", seed), nucleic(RNA, "B", seed), dna, [hetero("MG", "D", 1, "MG")]


def job_at(running, partner, target):
    return next((job for job in running.service.collector.jobs_of(target) if job.partner == partner), None)


async def ended(running, partner, target):
    return await until(lambda: (job := job_at(running, partner, target)) and not job.is_active and job)


async def test_a_hybrid_query_goes_whole_to_those_who_take_it_and_is_answered_whole(tmp_path, smtp, sending):
    requests = {}

    async def nim(request):
        requests[request.path.split("/")[2]] = await request.json()
        if "boltz2" in request.path:
            return web.json_response(
                {"structures": [{"structure": mmcif(*model(1))}], "confidence_scores": [0.8]}
            )
        scored = [{"structure": mmcif(*model(2)), "confidence_score": 0.7}]
        return web.json_response({"outputs": [{"structures_with_scores": scored}]})

    (tmp_path / "local.pdb").write_text(pdb(*model(3)))
    command = [
        sys.executable,
        "-c",
        COPIES_A_MODEL,
        "{input}",
        f"{tmp_path}/seen",
        f"{tmp_path}/local.pdb",
        "{output}",
    ]
    local = {
        "input_per_chain": ">{chain}|{entity_type}\n{sequence}\n",
        "takes": ["protein", "rna", "dna", "ligand"],
    }
    async with website(nim) as url:
        partners = {
            "boltz": {"kind": "nim-boltz2", "url": url, **QUICK},
            "openfold": {"kind": "nim-openfold3", "url": url, **QUICK},
            "esmfold": {"kind": "nim-esmfold", "url": url, **QUICK},
            "local": {"kind": "command", "command": command, **local, **QUICK},
        }
        settings = merged(sending, {"partners": partners, "answers": {"provisional_minutes": 60}})
        async with serving(tmp_path, **settings) as running:
            await running.ask(TARGET="M1299", SEQUENCE=HYBRID, STOICHIOMETRY="A1B1C1", SMILES=UREA)
            await until(lambda: len(answers_in(smtp)) >= 3, timeout=120)
            assert job_at(running, "esmfold", "M1299").detail.startswith("the target holds RNA and DNA")

    chains = [("A", "protein", SEQUENCE), ("B", "rna", RNA), ("C", "dna", DNA)]
    assert set(requests) == {"boltz2", "openfold3"}
    assert requests["boltz2"]["polymers"] == [
        {"id": name, "molecule_type": kind, "sequence": sequence} for name, kind, sequence in chains
    ]
    assert requests["boltz2"]["ligands"] == [{"id": "D", "ccd": "MG"}, {"id": "E", "smiles": UREA}]
    molecules = requests["openfold3"]["inputs"][0]["molecules"]
    assert [(one["id"], one["type"], one["sequence"]) for one in molecules[:3]] == chains
    assert ["msa" in one for one in molecules[:3]] == [True, True, False]
    assert molecules[3:] == [
        {"type": "ligand", "id": "D", "ccd_codes": "MG"},
        {"type": "ligand", "id": "E", "smiles": UREA},
    ]
    records = [*chains, ("D", "ccd", "MG"), ("E", "smiles", UREA)]
    assert (tmp_path / "seen").read_text() == "".join(">{}|{}\n{}\n".format(*record) for record in records)

    for answer in answers_in(smtp):
        (atoms,) = read_ts(answer)[1].values()
        residues = {(line[21], int(line[22:26])): line[17:20].strip() for line in atoms}
        assert "STOICH A1B1C1" in answer
        assert sum(name == "A" for name, _ in residues) == len(SEQUENCE)
        assert [residues["0", place] for place in range(1, 13)] == list(RNA)
        assert [residues["1", place] for place in range(1, 13)] == [f"D{base}" for base in DNA]


async def test_an_rna_query_is_answered_with_all_its_atoms_as_chain_0(tmp_path, smtp, sending):
    paths = sorted((unpacked("data/suites/casp15-rna.tar.xz") / "R1117/models").iterdir())[:1]
    text = paths[0].read_text()
    sequence = "".join(line[19] for line in text.splitlines() if line[12:16] == " C3'")
    async with serving(tmp_path, **sending) as running:
        await running.ask(TARGET="R1117", SEQUENCE=sequence, STOICHIOMETRY="R1")
        await running.season.receive("R1117", [RawFile(paths[0].name, text.encode())])
        (answer,) = await until(lambda: answers_in(smtp), timeout=120)

    def heavy_atoms(lines):
        return sorted((line[12:20], line[22:26], line[30:54]) for line in lines if "H" not in line[12:16])

    atoms = read_ts(answer)[1][1]
    assert {line[21] for line in atoms} == {"0"}
    assert heavy_atoms(atoms) == heavy_atoms(line for line in text.splitlines() if line.startswith("ATOM"))


def test_ligands_come_as_fields_or_records_and_smiles_is_no_assignment():
    mail = query_mail(
        QUERY
        | {"SEQUENCE": f">p\n{SEQUENCE}\n>u|smiles\n{UREA}\n>c|ccd\nCO", "LIGAND": "ATP", "SMILES": "CCO"}
    )
    form = read_form(fields_in_mail(mail, FieldNames()), FieldNames())
    assert [(unit.sequence, unit.entity_type) for unit in form.subunits[1:]] == [
        (UREA, "smiles"),
        ("CO", "ccd"),
        ("ATP", "ccd"),
        ("CCO", "smiles"),
    ]


async def test_the_list_does_not_take_away_the_ligands_of_a_query(tmp_path, site):
    site.publish_list(row("R1", "NucA/Ligand"))
    site.publish_sequence("R1", f">R1\n{RNA}")
    async with serving(tmp_path, **following(site)) as running:
        await until(lambda: "R1" in running.season.records)
        await running.ask(source="mail", TARGET="R1", SEQUENCE=RNA, LIGAND="MG")
        site.publish_list(row("R1", "NucA/Ligand", state="A2"))
        await until(lambda: running.season.record("R1").subunits[0].copies == 2)
        assert running.season.record("R1").declared.ligands == (Subunit("MG", 1, "ligand"),)


def test_a_request_of_ones_own_is_not_taken_to_be_fit_for_rna():
    settings = Registry().partners["nim-boltz2"].Settings
    assert settings(submit_json={"polymers": []}).takes == ("protein",)
    assert settings(submit_json={"polymers": []}, takes=["rna"]).takes == ("rna",)


def as_format_1(data):
    data.mkdir()
    with closing(sqlite3.connect(data / CATALOGUE)) as db:
        scripts = [script.read_text() for script in sorted((SCHEMAS / "catalogue").glob("1-*.sql"))]
        db.executescript("\n".join([*scripts, "PRAGMA user_version = 1;"]))


@pytest.mark.parametrize("consent", ["ask again", "takes"])
async def test_an_upgrade_sends_no_earlier_target_until_the_operator_says_so(tmp_path, site, consent):
    as_format_1(data := tmp_path / "data")
    asked = []

    async def nim(request):
        asked.append((await request.json())["polymers"][0]["sequence"])
        return web.Response(status=422)

    tomorrow = str(now().date() + timedelta(1))
    site.publish_list(row("R1", "NucA"), row("R2", "NucA").replace("2026-05-01", tomorrow))
    site.publish_sequence("R1", f">R1\n{RNA}")
    site.publish_sequence("R2", f">R2\n{RNA}UU")
    async with website(nim) as url:
        partners = {"boltz": {"kind": "nim-boltz2", "url": url, **QUICK}}
        for _ in range(2):  # nor does a restart
            async with serving(data, partners=partners, **following(site)) as running:
                assert "before nucleic acids were taken" in (await ended(running, "boltz", "R1")).detail
                await ended(running, "boltz", "R2")
                await running.idles()
                assert asked == [f"{RNA}UU"]
        async with serving(data, partners=partners, **following(site)) as running:
            if consent == "takes":
                await running.reconfigure(partners={"boltz": {"takes": ["protein", "rna"]}})
            else:
                await running.service.collector.retry("R1", "boltz")
            await until(lambda: RNA in asked)


async def test_an_upgrade_leaves_a_hybrid_that_was_stored_as_protein_running(tmp_path, site, caplog):
    as_format_1(data := tmp_path / "data")
    stored = TargetRecord(id="M1", subunits=(Subunit(SEQUENCE, 1),), created=now() - timedelta(1))
    site.publish_sequence("M1", f">M1\n{SEQUENCE}\n>M1\n{RNA}")
    site.publish_list()
    async with serving(data, **following(site)) as running:
        await running.season.add_target(stored)
        site.publish_list(row("M1", "Prot-NucA", "A1R1"))
        await until(lambda: "M1 was stored without its nucleic acid" in caplog.text)
        assert running.season.record("M1").subunits == stored.subunits
