import json
import re
import tomllib
from pathlib import Path

import pytest
import tomli_w
from click.testing import CliRunner

from metaserver.cli import metaserver
from metaserver.config.root import Config, load_config
from metaserver.errors import MetaserverError
from metaserver.runtime.background import in_own_thread
from metaserver.testing.partners import LoopbackPartner
from tests.support.daemon import TOKEN, Daemon
from tests.support.mail import free_port, mail_section

SHIPPED = Path(__file__).parents[2] / "config.toml"


def run(*arguments, **options):
    result = CliRunner().invoke(metaserver, list(map(str, arguments)), catch_exceptions=False, **options)
    return result.exit_code, result.output


def test_init_writes_the_shipped_config_which_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    defaults = load_config()
    run("init")
    assert Path("config.toml").read_text() == SHIPPED.read_text()
    assert load_config().model_dump() == defaults.model_dump()
    with pytest.raises(MetaserverError, match="exists"):
        run("init")


def test_the_shipped_configs_keys_all_exist_and_show_their_defaults():
    def parsed(text):
        return Config.model_validate(tomllib.loads(re.sub(r"(?m)^#(?=[\w\[])", "", text))).model_dump()

    text = SHIPPED.read_text()
    assert all(re.search(rf"(?m)^#?\[?{section}\b", text) for section in Config.model_fields)
    assert parsed(text)["targets"]["casp"]["round"] == 17
    without_examples = re.sub(r"(?m)^#\[.*(\n#\w.*)*|^.*# example.*", "", text)
    assert parsed(without_examples) == parsed("")


async def test_check_tries_everything_and_sends_no_sequence(tmp_path, smtp, imap, site):
    site.publish_list("T1;Prot;40;A1;2026-05-01;2026-05-04;-;-;-;")
    async with LoopbackPartner() as up, LoopbackPartner(down=True) as down:
        partners = {"up": up.section(), "down": down.section(), "locked": up.section(token={"env": "UNSET"})}
        settings = {
            "partners": partners,
            "mail": mail_section(smtp, imap),
            "targets": {"casp": {"round": 17, "url": site.url}},
            "alerts": {"mail_to": ["operator@example.org"], "min_free_mb": 1e12},
        }
        (tmp_path / "config.toml").write_text(tomli_w.dumps(settings))
        status, output = await in_own_thread(
            run, "check", "--config", tmp_path / "config.toml", "--send-alert"
        )
    results = dict(re.findall(r"(?m)^(\S.*?)  +(ok|FAILED) ", output))
    assert status == 1
    assert {name for name in results if results[name] == "FAILED"} == {
        "disk",
        "partner down",
        "partner locked",
    }
    assert {"partner up", "mail server", "mailbox", "CASP list"} < set(results)
    assert not up.submissions and [mail["To"] for mail in smtp.received] == ["operator@example.org"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('answers.send = "mail"', r"\[mail.smtp\]"),
        ('queries.senders = ["@example.org"]', r"\[mail.imap\]"),
        ('queries.secret = { env = "SHORT" }', "16 characters"),
        ('answers.casp.subject = "{target.x}"', "answers.casp.subject: may use only"),
        ('targets.casp = { round = 17, time_zone = "Pacific" }', "targets.casp.time_zone"),
        ('targets.casp = { round = 17, deadline_time = "12:00Z" }', "deadline_time"),
    ],
)
def test_check_names_a_mistake(tmp_path, text, complaint):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(MetaserverError, match=complaint):
        run("check", "--offline", "--config", tmp_path / "config.toml", env={"SHORT": "s3cret-path"})


@pytest.mark.parametrize(("token", "is_noted"), [("1234", True), ("long-enough", False)])
def test_check_notes_a_secret_that_is_too_short_to_remove(tmp_path, token, is_noted):
    (tmp_path / "config.toml").write_text('partners.swiss-model.token = { env = "KEY" }')
    output = run("check", "--offline", "--config", tmp_path / "config.toml", env={"KEY": token})[1]
    assert ("token has under 8 characters" in output) == is_noted


def test_submit_and_status_talk_to_the_configured_daemon(tmp_path, monkeypatch):
    port = free_port()
    config = f'server.port = {port}\nanswers.casp.reply_addresses = ["me@example.org"]'
    monkeypatch.chdir(tmp_path)
    Path("a.fasta").write_text(">H1 subunit 1\nMKVLATEE\n>H1 subunit 2\nGSHWPLLR\n")
    with Daemon(tmp_path, config, environment={"TZ": "Asia/Tokyo"}, port=port):
        with pytest.raises(MetaserverError, match="wants its token"):
            run("status", env={"METASERVER_TOKEN": "another-token"})
        monkeypatch.setenv("METASERVER_TOKEN", TOKEN)
        assert run("submit", "a.fasta", "--deadline", "2099-05-04T12:00-07:00") == (0, "H1\n")
        assert run("submit", "a.fasta", "--deadline", "2099-05-04T12:00")[0] == 2
        assert run("submit", "-", "--id", "T2", "--reply-to", "me@example.org", input="MKVLATEE")[0] == 0
        with pytest.raises(MetaserverError, match="not an amino acid"):
            run("submit", "-", "--id", "T3", input="MKV!")
        table = run("status")[1]
        assert re.search(r"T2 .* in 71 h 5\d min .* TS waiting\nH1 +collecting +2099-05-04 19:00", table)
        assert json.loads(run("status", "--format", "json")[1])["partners"][0]["name"] == "inbox"
    with pytest.raises(MetaserverError, match="no daemon answers"):
        run("status")
