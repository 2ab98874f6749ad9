import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from metaserver.config.partners import enabled_partners
from metaserver.config.root import Config, load_config
from metaserver.errors import InputError
from metaserver.registry import Registry

MANUAL = Path(__file__).parents[2] / "docs/partners.md"
HTTP = 'kind = "http"\nurl = "https://example.org"\n'


def setups(folder, text):
    (folder / "config.toml").write_text(text)
    config = load_config(folder / "config.toml")
    return enabled_partners(config.partners, config.mail, Registry())


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ('kind = "htp"', "partners.lab.kind: there is no partner kind called 'htp'"),
        ('kind = "http"', "partners.lab.url: Field required"),
        ('kind = "http"\nurl = "example.org"', "partners.lab.url: should start with https://"),
        ('kind = "http"\nurl = "https://me:hunter2@example.org"', "partners.lab.url: secrets stay out"),
        (HTTP + 'token = "hunter2"', "partners.lab.token: secrets stay out"),
        (HTTP + 'submit_text = "{seqence}"', "partners.lab.submit_text: there is no placeholder {seqence}"),
        (HTTP + 'job_id_at = "id"', "partners.lab: job_id_at needs poll_url"),
        (HTTP + 'allowed_hosts = ["https://a.org"]', "partners.lab.allowed_hosts.0: should look like"),
        (HTTP + "concurrency = 0", "partners.lab.concurrency: "),
        ('kind = "swiss-model"', "partners.lab.token: Field required"),
        ('kind = "esm-atlas"\nsubmit_url = "{ur}"', "partners.lab.submit_url: there is no placeholder"),
        ('kind = "classic"\nto = "a@example.org"', "[mail.imap] must be filled in"),
        ('kind = "command"\ncommand = ["no-such-predictor"]', "partners.lab.command: there is no program"),
    ],
)
def test_a_mistake_names_its_key(tmp_path, section, message):
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        setups(tmp_path, f"[partners.lab]\n{section}")
    assert "hunter2" not in str(caught.value)


def test_only_the_inbox_is_on_by_default(tmp_path):
    assert list(setups(tmp_path, "")) == ["inbox"]
    assert setups(tmp_path, "[partners.inbox]\nenabled = false") == {}


def test_a_secrets_file_lies_beside_the_config(tmp_path):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfsaved-by-notepad\r\n")
    setup = setups(tmp_path, '[partners.swiss-model]\ntoken = { file = "key" }')["swiss-model"]
    assert setup.settings.token.reveal() == "saved-by-notepad"


def test_the_contract_loads_no_web_library():
    code = "import sys, metaserver.hookspecs, metaserver_plugins.partners; sys.exit('aiohttp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_manuals_examples_are_valid(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda program: program)
    examples = "".join(re.findall(r"```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL))
    config = Config.model_validate(tomllib.loads(examples))
    assert len(enabled_partners(config.partners, config.mail, Registry())) > 8
