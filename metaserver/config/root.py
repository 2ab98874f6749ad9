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
    data: ConfigPath = Field(Path("data"), validate_default=True, description="Where everything is stored.")
    plugins: ConfigPath | None = Field(None, description="A folder of loose plugin files.")
    server: ServerConfig = Field(default_factory=ServerConfig)
    scoring: ScoringConfig = Field(default_factory=ScoringConfig)
    methods: dict[str, dict[str, Any]] = Field({}, description="Parameters, in a table for each method.")
    qualities: dict[str, dict[str, Any]] = Field({}, description="The same for each quality score.")
    partners: dict[str, PartnerSection] = Field({}, description="A table for each partner.")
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
