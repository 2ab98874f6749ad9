"""The `[evaluation]` section."""

from __future__ import annotations

from pydantic import Field, PositiveFloat, PositiveInt

from metaserver.config.section import Section
from metaserver.contract.fields import ConfigPath, WebAddress


class EvaluationConfig(Section):
    fetch_natives: bool = Field(
        True, description="Fetch a target's native once it has a PDB code. Only that code is sent."
    )
    pdb_url: WebAddress = Field(
        "https://files.rcsb.org/download", description="Where natives are fetched, as `<code>.cif`."
    )
    retry_hours: PositiveFloat = Field(
        24, description="How long to wait after a native could not be fetched."
    )
    bad_below: PositiveInt = Field(40, description="A model with fewer correct residues than this is bad.")
    groups: ConfigPath | None = Field(
        None, description="A table with the columns `server` and `group`, for results by CASP group number."
    )
