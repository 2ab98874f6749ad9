"""Each kind against a loopback server that answers as the service is documented or recorded to."""

import gzip
import io
import json
import zipfile

import pytest
from aiohttp import web

from metaserver.collection.job_rules import why_unsuitable
from metaserver.collection.partner_tools import PartnerHttp
from metaserver.registry import Registry
from metaserver.store.records import TargetRecord
from metaserver.structures.io.fasta import parse_target
from metaserver.structures.target import Subunit, Target
from tests.support.archives import tar
from tests.support.collecting import DIMER, POOL, QUICK, collecting, host_of, until, website
from tests.support.outside import shared

FIRST, SECOND = (file.content for file in POOL.files[:2])
TOKEN = {"env": "SERVICE_KEY"}


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("SERVICE_KEY", "service-key-1")


async def contents(run):
    return {each.name: each.read() for each in await run.stored()}


async def own_scores(run):
    return {each.name: each.self_score for each in await run.stored()}


def archive(*files):
    return tar({f"T1/{file.path}": file.content for file in files})


async def test_swiss_model(tmp_path):
    replies = [
        web.json_response({"status": "QUEUEING", "models": []}),
        web.Response(text="<html>Down for maintenance</html>"),
        web.json_response({"status": "RUNNING", "models": [{"coordinates_url": "/1.pdb.gz", "gmqe": 0.4}]}),
    ]
    submitted = []

    async def handle(request):
        if request.headers.get("Authorization") != "Token service-key-1":
            return web.json_response({"detail": "Invalid token."}, status=401)
        if request.path == "/automodel":
            submitted.append(await request.json())
            return web.json_response({"project_id": "ab12"}, status=202)
        if request.path == "/project/ab12/models/summary/":
            models = [
                {"coordinates_url": f"{url}/{n}.pdb.gz", "gmqe": gmqe} for n, gmqe in [(1, 0.4), (2, 0.8)]
            ]
            return replies.pop(0) if replies else web.json_response({"status": "COMPLETED", "models": models})
        return web.Response(body=gzip.compress({"/1.pdb.gz": FIRST, "/2.pdb.gz": SECOND}[request.path]))

    async with (
        website(handle) as url,
        collecting(tmp_path, swiss={"kind": "swiss-model", "url": url, "token": TOKEN, **QUICK}) as run,
    ):
        await run.add()
        await run.reaches("done", "swiss")
        assert await contents(run) == {"swiss_TS1": SECOND, "swiss_TS2": FIRST}
        assert await own_scores(run) == {"swiss_TS1": 0.8, "swiss_TS2": 0.4}
    assert submitted == [{"target_sequences": [POOL.sequence], "project_title": "T1"}]


async def test_swiss_model_may_complete_without_a_model(tmp_path):
    async def handle(request):
        return web.json_response({"project_id": "ab12", "status": "COMPLETED", "models": []})

    async with (
        website(handle) as url,
        collecting(tmp_path, swiss={"kind": "swiss-model", "url": url, "token": TOKEN, **QUICK}) as run,
    ):
        await run.add()
        assert (await run.reaches("failed", "swiss")).detail == "it finished without a model"


async def test_esm_atlas_whose_403_means_busy(tmp_path):
    refusals = [web.json_response({"message": "Forbidden"}, status=403), web.Response(status=504)]

    async def handle(request):
        assert (request.method, request.path) == ("POST", "/foldSequence/v1/pdb/")
        assert await request.text() == POOL.sequence
        return (
            refusals.pop()
            if refusals
            else web.Response(body=FIRST[FIRST.index(b"ATOM") : FIRST.index(b"TER")])
        )

    async with (
        website(handle) as url,
        collecting(tmp_path, esm={"kind": "esm-atlas", "url": url, **QUICK}) as run,
    ):
        await run.add()
        await run.add("T2", DIMER)
        await run.reaches("done", "esm")
        await run.reaches("skipped", "esm", "T2")
        assert await run.names() == [("esm", "esm_TS1")]


def nim_cases():
    first, second, sequence = FIRST.decode(), SECOND.decode(), POOL.sequence
    polymers = [{"id": chain, "molecule_type": "protein", "sequence": sequence} for chain in "AB"]
    scored = [{"structure": second, "confidence_score": 0.2}, {"structure": first, "confidence_score": 0.9}]
    return {
        "nim-boltz2": (
            "/mit/boltz2/predict",
            lambda query: query["polymers"] == polymers,
            {"structures": [{"structure": second}, {"structure": first}], "confidence_scores": [0.2, 0.9]},
        ),
        "nim-openfold3": (
            "/openfold/openfold3/predict",
            lambda query: (
                [(each["type"], each["id"], each["sequence"]) for each in query["inputs"][0]["molecules"]]
                == [("protein", chain, sequence) for chain in "AB"]
            ),
            {"outputs": [{"structures_with_scores": scored}]},
        ),
        "nim-openfold2": (
            "/openfold/openfold2/predict-structure-from-msa-and-template",
            lambda query: query == {"sequence": sequence},
            {
                "structures_in_ranked_order": [
                    {"structure": first, "confidence": 0.9},
                    {"structure": second, "confidence": 0.2},
                ]
            },
        ),
        "nim-esmfold": (
            "/nvidia/esmfold",
            lambda query: query == {"sequence": sequence},
            {"pdbs": [first, second]},
        ),
    }


@pytest.mark.parametrize(("kind", "slow"), [*((kind, False) for kind in nim_cases()), ("nim-boltz2", True)])
async def test_nim(tmp_path, kind, slow):
    path, is_right, answer = nim_cases()[kind]
    paths = []

    async def handle(request):
        assert request.headers["Authorization"] == "Bearer service-key-1"
        assert request.method == "GET" or is_right(await request.json())
        paths.append(request.path)
        if slow and len(paths) < 3:
            return web.Response(status=202, headers={"nvcf-reqid": "r/1"})
        return web.json_response(answer)

    async with website(handle) as url, website(handle) as status_url:
        section = {
            "kind": kind,
            "url": url,
            "poll_url": status_url + "/status/{job_id}",
            "token": TOKEN,
            **QUICK,
        }
        async with collecting(tmp_path, nim=section) as run:
            await run.add(pool=DIMER if kind in ("nim-boltz2", "nim-openfold3") else POOL)
            await run.reaches("done", "nim")
            assert await contents(run) == {"nim_TS1": FIRST, "nim_TS2": SECOND}
            assert kind == "nim-esmfold" or await own_scores(run) == {"nim_TS1": 0.9, "nim_TS2": 0.2}
    assert paths == [path, *["/status/r/1"] * 2 * slow]


@pytest.mark.parametrize("slow", [False, True])
async def test_a_large_nim_result_is_a_redirect_to_a_zip(tmp_path, slow):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as members:
        members.writestr("r1.response", json.dumps(nim_cases()["nim-boltz2"][2]))
    calls = []

    signed = "/a%3Ab/r1.zip?X-Amz-Credential=key%2F20270102%2Fs3&X-Amz-Signature=1"

    async def storage(request):
        assert "Authorization" not in request.headers and request.raw_path == signed
        return web.Response(body=archive.getvalue())

    async def handle(request):
        calls.append(request.method)
        if slow and request.method == "POST":
            return web.Response(status=202, headers={"NVCF-REQID": "r1"})
        return web.Response(status=302, headers={"Location": f"{storage_url}{signed}"})

    async with website(handle) as url, website(storage) as storage_url:
        hosts = {"url": url, "poll_url": url + "/{job_id}", "allowed_hosts": [host_of(storage_url)]}
        async with collecting(tmp_path, nim={"kind": "nim-boltz2", "token": TOKEN, **hosts, **QUICK}) as run:
            await run.add(pool=DIMER)
            await run.reaches("done", "nim")
            assert await contents(run) == {"nim_TS1": FIRST, "nim_TS2": SECOND}
    assert calls == ["POST", "GET"][: 1 + slow]


@pytest.mark.parametrize("kind", ["nim-boltz2", "nim-openfold3"])
def test_nim_limits_each_chain_and_allows_its_storage(kind):
    settings = Registry().partners[kind].Settings()
    assert why_unsuitable(Target("T1", (Subunit("A" * 4096, 3),)), settings) is None
    assert "4097" in why_unsuitable(Target("T1", (Subunit("A" * 4097, 1),)), settings)
    assert PartnerHttp(settings).allows("https://results.s3-accelerate.amazonaws.com/r1.zip")
    for service in ("ec2-192-0-2-1.compute-1", "internal-a.us-east-1.elb", "a.execute-api.us-east-1"):
        assert not PartnerHttp(settings).allows(f"https://{service}.amazonaws.com/r1.zip")


async def test_a_form_service_that_answers_in_html_with_one_bad_link(tmp_path):
    pages = ["<p>Still running</p>"]
    reached = []

    async def elsewhere(request):
        reached.append(request.path)
        return web.Response(body=SECOND)

    async def handle(request):
        if request.path == "/submit":
            assert dict(await request.post()) == {"seq": POOL.sequence, "key": "service-key-1"}
            return web.Response(text="<p>Your job is <b>J77</b></p>")
        if request.path == "/J77/":
            return web.Response(text=pages.pop() if pages else f'<a href="{other}/2.pdb"><a href="1.pdb">')
        return web.Response(body=FIRST)

    async with website(handle) as url, website(elsewhere) as other:
        section = {
            **{"kind": "http", "url": url, "token": TOKEN, "attempts": 2, **QUICK},
            "submit_url": "{url}/submit",
            "submit_form": {"seq": "{sequence}", "key": "{token}"},
            "job_id_at": r"pattern:<b>(J\d+)</b>",
            "poll_url": "{url}/{job_id}/",
            "links_at": r'pattern:href="(.*?\.pdb)"',
        }
        async with collecting(tmp_path, form=section) as run:
            await run.add()
            assert "isn't in allowed_hosts" in (await run.reaches("done", "form")).detail
            assert list((await contents(run)).values()) == [FIRST]
    assert not reached


@pytest.mark.parametrize(
    ("providers", "wanted"),
    [(["AlphaFold DB"], ["/files/AF-Q9NTW7-F1-model_v6.cif"]), (["PDBe", "AlphaFill"], ["/v1/aff/Q9NTW7"])],
)
async def test_3d_beacons_gives_no_experimental_structure(tmp_path, providers, wanted):
    [recorded] = json.loads(shared("samples/partners/3dbeacons_summary_Q9NTW7.json").read_text())
    downloads = []

    async def download(request):
        downloads.append(request.path)
        return web.Response(body=FIRST)

    async def look_up(request):
        known = {"id": POOL.sequence, "type": "sequence"}
        if (request.path, dict(request.query)) == ("/sequence/summary", known):
            return web.json_response(recorded)
        assert request.path == "/uniprot/summary/P00000.json"
        return web.json_response({}, status=404)

    async with website(look_up) as url, website(download) as files:
        for structure in recorded["structures"]:
            structure["summary"]["model_url"] = (
                f"{files}/{structure['summary']['model_url'].split('/', 3)[3]}"
            )
        section = {"kind": "3d-beacons", "url": url, "allowed_hosts": [host_of(files)], **QUICK}
        async with collecting(
            tmp_path, db={**section, "providers": providers, "accessions": {"T2": "P00000"}}
        ) as run:
            await run.add()
            await run.add("T2")
            await run.reaches("done", "db")
            assert "no model of this protein" in (await run.reaches("failed", "db", "T2")).detail
    assert downloads == wanted


async def test_casp_stages_appear_in_turn_and_repeats_are_stored_once(tmp_path):
    folder = "/download_area/CASP12/server_predictions"
    published, served = {f"{folder}/T1.stage2.3D.srv.tar.gz": archive(*POOL.files[:2])}, []

    async def handle(request):
        if request.path not in published:
            raise web.HTTPNotFound
        served.append(request.path)
        return web.Response(body=published[request.path])

    section = {"kind": "casp-archive", "round": 12, "stages": ["stage1", "stage2", "all"], **QUICK}
    async with website(handle) as url, collecting(tmp_path, casp={**section, "url": url}) as run:
        await run.add(deadline="2016-05-05T19:00:00Z")
        await until(lambda: (job := run.job("casp")) and job.state == "pending" and job.models == 2)
        published[f"{folder}/T1.3D.srv.tar.gz"] = archive(*POOL.files[:3])
        await run.reaches("done", "casp")
        assert await run.names() == [("alpha", "alpha_TS1"), ("alpha", "alpha_TS2"), ("beta", "beta_TS1")]
    assert served == list(published)


async def test_later_casp_rounds_have_folders_for_monomers_and_oligomers(tmp_path):
    asked = set()

    async def handle(request):
        asked.add(request.path.removeprefix("/download_area/CASP16/predictions/"))
        return web.Response(text="<html>Not yet</html>")

    section = {"kind": "casp-archive", "round": 16, **QUICK}
    async with website(handle) as url, collecting(tmp_path, casp={**section, "url": url}) as run:
        await run.add("T1")
        await run.add("T2", DIMER)
        subunits = parse_target("H3", ">a\nMKVLATEEW\n>b\nGSHWRRPLE").subunits
        await run.season.add_target(TargetRecord(id="H3", subunits=subunits))
        for target in ("T1", "T2", "H3"):
            await run.reaches("pending", "casp", target)
    assert asked == {"regular/T1.tar.gz", "oligo/T2o.tar.gz", "oligo/H3.tar.gz"}
