from __future__ import annotations

from collections import defaultdict
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from metaserver.cli.daemon_client import call_daemon, url_option
from metaserver.cli.output import MARK, format_option, print_json, print_table
from metaserver.cli.settings import config_option, data_option, read_config
from metaserver.wording import printable

Report = dict[str, Any]


@click.command()
@config_option
@data_option
@url_option
@click.option("--all", "everything", is_flag=True, help="Also list closed targets and skipped ones.")
@format_option("table", "json")
def status(
    config_file: Path | None, data: Path | None, url: str | None, everything: bool, output: str
) -> None:
    """Show the running daemon's deadlines, its partners' health and what is at risk."""
    report = call_daemon(read_config(config_file, data), url, "/api/status")
    if output == "json":
        print_json(report)
        return
    targets = [
        each for each in report["targets"] if everything or each["state"] in ("collecting", "answered")
    ]
    targets.sort(key=lambda target: target["deadline"] or "never")
    by_pool = defaultdict(list)
    for query in report["queries"]:
        by_pool[query["pool"]].append(query)
    skipped = [{"skipped": name, "reason": reason} for name, reason in report["skipped"].items()]
    click.echo(
        f'{len(targets)} of {len(report["targets"])} targets shown; answers.send is "{report["send"]}".'
    )
    for rows in (
        [_target_row(target, by_pool[target["id"]], report) for target in targets],
        [_service_row(service, report) for service in report["partners"] + report["services"]],
        skipped if everything else [],
    ):
        if rows:
            click.echo()
            print_table(rows)
    for query in report["queries"]:
        if query["reason"]:
            click.echo(
                f"\n{query['target']} has no {query['kind']} answer yet: {printable(query['reason'], MARK)}"
            )
    for risk in report["risks"]:
        click.secho(f"\nAttention: {printable(risk, MARK)}", fg="red")


def _target_row(target: Report, queries: list[Report], report: Report) -> Report:
    deadline = queries[-1]["deadline"] if queries else target["deadline"]
    return {
        "target": target["id"],
        "state": target["state"],
        "deadline (UTC)": deadline and deadline[:16].replace("T", " "),
        "due": _relative(deadline, report["time"]),
        "models": target["models"],
        "partners awaited": len(target["awaited"]),
        "answer": ", ".join(f"{query['kind']} {query['state']}" for query in queries) or "no query",
    }


def _service_row(service: Report, report: Report) -> Report:
    return {
        "partner or service": service["name"],
        "status": service["status"],
        "last contact": _relative(service["last_contact"], report["time"]),
        "jobs": ", ".join(f"{count} {state}" for state, count in service["jobs"].items()),
        "error": service["last_error"] if service["status"] != "up" else "",
    }


def _relative(moment: str | None, present: str) -> str:
    if moment is None:
        return ""
    seconds = (datetime.fromisoformat(moment) - datetime.fromisoformat(present)).total_seconds()
    hours, minutes = divmod(int(abs(seconds)) // 60, 60)
    span = f"{hours} h {minutes} min" if hours else f"{minutes} min" if minutes else f"{abs(seconds):.0f} s"
    return f"in {span}" if seconds > 0 else f"{span} ago"
