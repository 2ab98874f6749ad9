"""Fetching the models that a reply links to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from metaserver.hookspecs import Http, Job, JobRejected, Reply, TryLater


async def download_new(
    http: Http, job: Job, links: Mapping[str, str], done: bool, headers: Mapping[str, str] | None = None
) -> Reply:
    """Fetch the links (name -> address) that the ticket doesn't list yet. A bad one costs only itself."""
    fetched = list(job.ticket.get("fetched", []))
    reply = Reply(done=done)
    files = []
    outage = None
    for name, url in links.items():
        if url in fetched:
            continue
        try:
            response = await http.request("GET", url, headers=headers, save_in=job.downloads)
            files.append(response.as_file(name))
        except JobRejected as error:
            reply = replace(reply, problem=f"{name}: {error}")
        except TryLater as error:
            outage = error
            if error.retry_after:
                break
            continue
        fetched.append(url)
    if outage and not files:
        raise outage
    return replace(reply, files=files, done=done and not outage, ticket={**job.ticket, "fetched": fetched})
