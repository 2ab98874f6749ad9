"""Placeholders such as `{sequence}` in a partner's settings."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import quote

from pydantic import AfterValidator

from metaserver.hookspecs import Job, Target

PLACEHOLDER = re.compile(r"\{(\w+)\}")
POLYMER_TYPES = ("protein", "rna", "dna")
ENTITY_TYPES = (*POLYMER_TYPES, "ccd", "smiles")
JOB_PLACEHOLDERS = (
    *("target", "job_name", "sequence", "sequences", "chain_sequences"),
    *("fasta", "casp_sequence", "stoichiometry", "chain", "kind", "entity_type"),
)


def job_values(job: Job) -> dict[str, Any]:
    target = job.target
    sequences = [subunit.sequence for subunit in target.polymers]
    chains = [chain.sequence for chain in target.chains]
    fasta = _fasta(target)
    return {
        "target": target.id,
        "job_name": f"{target.id}-{job.token}",
        "sequence": ":".join(chains),
        "sequences": sequences,
        "chain_sequences": chains,
        "fasta": fasta,
        "casp_sequence": sequences[0] if len(target.subunits) == 1 else fasta,
        "stoichiometry": target.stoichiometry,
        "each chain": _molecules(target),
    }


def _molecules(target: Target) -> list[dict[str, str]]:
    """Each chain, and then each ligand as a chain of its own, as predictors want it."""
    copies = [subunit for subunit in target.subunits for _ in range(subunit.copies or 1)]
    return [
        {"chain": name, "sequence": unit.sequence, "kind": unit.kind, "entity_type": unit.entity_type}
        for name, unit in zip(target.molecule_names, copies, strict=True)
    ]


def filled(template: Any, values: Mapping[str, Any]) -> Any:
    """Fill in every text of a JSON value. A text that is one placeholder alone may become a list.

    In a list, a table with `each = "chain"` is repeated for each chain, with its `{chain}` and `{sequence}`.
    `each` may also name one entity type. A key whose list is left empty by that is dropped.
    """
    if isinstance(template, str):
        alone = PLACEHOLDER.fullmatch(template)
        return values.get(alone[1], template) if alone else filled_text(template, values)
    if isinstance(template, Mapping):
        table = {
            key: filled(item, values)
            for key, item in template.items()
            if not (key == "each" and _each(template))
        }
        return {key: item for key, item in table.items() if item != [] or template[key] == []}
    if isinstance(template, list | tuple):
        return [filled(item, {**values, **own}) for item in template for own in _repeats(item, values)]
    return template


def filled_text(template: str, values: Mapping[str, Any]) -> str:
    """One pass, so that a value which looks like a placeholder stays as it is."""
    return PLACEHOLDER.sub(lambda match: _as_text(values.get(match[1], match[0])), template)


def filled_texts(templates: Mapping[str, str], values: Mapping[str, Any]) -> dict[str, str]:
    return {key: filled_text(template, values) for key, template in templates.items()}


def filled_url(template: str, url: str, values: Mapping[str, Any]) -> str:
    """`{url}` is put in as it is, and every other value escaped."""
    escaped = {name: quote(_as_text(value), safe="") for name, value in values.items()}
    return filled_text(template, {**escaped, "url": url if template == "{url}" else url.rstrip("/")})


def placeholders(*further: str) -> AfterValidator:
    """Marks a setting as a template, so that a misspelt placeholder is refused with the config."""
    known = (*JOB_PLACEHOLDERS, *further)

    def check(template: Any) -> Any:
        if unknown := [name for name in names_in(template) if name not in known]:
            raise ValueError(f"there is no placeholder {{{unknown[0]}}}; choose from {', '.join(known)}")
        return template

    return AfterValidator(check)


def names_in(template: Any) -> Collection[str]:
    return PLACEHOLDER.findall(repr(template))


def _repeats(item: Any, values: Mapping[str, Any]) -> list[dict[str, str]]:
    wanted = _each(item)
    return [one for one in values["each chain"] if one["entity_type"] in wanted] if wanted else [{}]


def _each(item: Any) -> Collection[str]:
    """The entity types that a table is repeated for."""
    each = item.get("each") if isinstance(item, Mapping) else None
    return POLYMER_TYPES if each == "chain" else [each] if each in ENTITY_TYPES else []


def _as_text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _fasta(target: Target) -> str:
    label = "{} subunit {}" if len(target.subunits) > 1 else "{}"
    return "".join(
        f">{label.format(target.id, number)}{'' if unit.kind == 'protein' else '|' + unit.entity_type}\n"
        f"{unit.sequence}\n"
        for number, unit in enumerate(target.subunits, 1)
    )
