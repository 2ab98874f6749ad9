"""The config file as a whole, and reading it."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from metaserver.config.alerts import AlertsSection
from metaserver.config.answers import AnswersSection
from metaserver.config.evaluation import EvaluationConfig
from metaserver.config.mail import MailSection
from metaserver.config.partners import PartnerSection
from metaserver.config.queries import QueriesSection
from metaserver.config.scoring import ScoringConfig
from metaserver.config.section import Section
from metaserver.config.server import ServerConfig
from metaserver.config.targets import TargetsSection
from metaserver.contract.fields import ConfigPath
from metaserver.errors import InputError, first_mistake
from metaserver.structures.io.limits import Limits

DEFAULT_FILE = Path("config.toml")


class Config(Section):
    """Commands read `./config.toml` if it exists, or the file given by `--config`.

    Every key is optional, and a misspelt key is an error. Relative paths start at the file's folder, and
    times are in seconds unless the key says otherwise. A secret is written `{ env = "NAME" }` or `{ file =
    "path" }`.

    SIGHUP makes a running daemon read the file again. If it has a mistake, or a change that needs a restart,
    the old settings stay and the log says why.
    """

    data: ConfigPath = Field(
        Path("data"),
        validate_default=True,
        description="Where everything is stored, on a local disk. A change needs a restart.",
    )
    plugins: ConfigPath | None = Field(
        None, description="A folder of loose plugin files. A change needs a restart."
    )
    server: ServerConfig = Field(default_factory=ServerConfig)
    scoring: ScoringConfig = Field(default_factory=ScoringConfig)
    methods: dict[str, dict[str, Any]] = Field(
        {},
        description="Each `[methods.<name>]` table sets a method's parameters, and overrules a calibrated "
        "profile.",
    )
    qualities: dict[str, dict[str, Any]] = Field(
        {}, description="Each `[qualities.<name>]` table sets a quality score's parameters."
    )
    partners: dict[str, PartnerSection] = Field(
        {}, description="Each `[partners.<name>]` table enables a partner."
    )
    mail: MailSection = Field(default_factory=MailSection)
    targets: TargetsSection = Field(default_factory=TargetsSection)
    queries: QueriesSection = Field(default_factory=QueriesSection)
    answers: AnswersSection = Field(default_factory=AnswersSection)
    alerts: AlertsSection = Field(default_factory=AlertsSection)
    evaluation: EvaluationConfig = Field(default_factory=EvaluationConfig)
    limits: Limits = Field(default_factory=Limits)


def load_config(file: Path | None = None) -> Config:
    """Read `file`, or else ./config.toml if there is one. Relative paths start at the file's folder."""
    if file is None and not DEFAULT_FILE.exists():
        return Config.model_validate({})
    file = file or DEFAULT_FILE
    try:
        sections = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        return Config.model_validate(sections, context={"folder": file.parent})
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{file}: not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file}: {error}") from error
    except ValidationError as error:
        raise InputError(f"{file}: {first_mistake(error)}") from error
