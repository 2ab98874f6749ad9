"""Fetches natives from the Protein Data Bank."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import aclosing

from metaserver.errors import InputError, NotFound
from metaserver.net.errors import NetworkError, Unavailable
from metaserver.net.http import HttpClient, HttpSettings
from metaserver.runtime.background import in_own_thread
from metaserver.structures.files import RawFile
from metaserver.structures.mapping.natives import map_native
from metaserver.structures.target import Target

CODE = re.compile(r"(pdb_\d{4})?\d[a-z0-9]{3}")
WITHDRAWN = re.compile(rb"(?m)^_pdbx_database_status\.status_code\s+(OBS|WDRN)\b")


async def fetch_native(base_url: str, codes: Sequence[str], target: Target) -> RawFile:
    """The entry that has most of the target's residues. NotFound says what was wrong with each.

    Unavailable is raised instead if the site is down.
    """
    usable, failures = [], []
    async with aclosing(HttpClient(HttpSettings(), own=[base_url])) as client:
        for code in codes:
            try:
                file = await _download(client, base_url, code.lower())
                native = await in_own_thread(map_native, file, target)
            except Unavailable:
                raise
            except (NetworkError, InputError) as error:
                failures.append(f"{code}: {error}")
            else:
                usable.append((native.present.sum(), file))
    if not usable:
        raise NotFound("; ".join(failures))
    return max(usable, key=lambda candidate: candidate[0])[1]


def code_of(file: RawFile) -> str:
    """That of a native fetched here."""
    return file.path.removesuffix(".cif")


async def _download(client: HttpClient, base_url: str, code: str) -> RawFile:
    if not CODE.fullmatch(code):
        raise InputError("not a PDB code")
    reply = await client.request("GET", f"{base_url.rstrip('/')}/{code}.cif", accept=[404])
    if reply.status == 404:
        raise NotFound("not released yet")
    if WITHDRAWN.search(reply.content):
        raise InputError("the entry is withdrawn")
    return RawFile(f"{code}.cif", reply.content)
