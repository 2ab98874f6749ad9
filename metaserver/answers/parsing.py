"""Reads a query from a web form's fields or from a mail's `KEY=value` lines."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from email.message import EmailMessage

from pydantic import TypeAdapter, ValidationError

from metaserver.config.queries import FieldNames
from metaserver.contract.fields import MailAddress
from metaserver.errors import InputError
from metaserver.store.records import check_target_id
from metaserver.structures.io.fasta import parse_target
from metaserver.structures.io.sequence_kinds import stated_kind
from metaserver.structures.target import Subunit

Fields = list[tuple[str, str]]
ASSIGNMENT = re.compile(r"\s*([A-Za-z][\w-]{0,63})\s*=(.*)")
ADDRESS = TypeAdapter(MailAddress)


@dataclass(frozen=True)
class QueryForm:
    target: str
    subunits: tuple[Subunit, ...]
    reply_to: str
    archive: str | None = None  # of the models that a QA query is about
    sequence: str = ""  # as it was given, like the stoichiometry
    stoichiometry: str = ""


def read_form(fields: Iterable[tuple[str, str]], names: FieldNames) -> QueryForm:
    given = [(_key(name), value.strip()) for name, value in fields if value.strip()]

    def values(accepted: tuple[str, ...]) -> list[str]:
        return [value for name in dict.fromkeys(map(_key, accepted)) for key, value in given if key == name]

    def required(accepted: tuple[str, ...]) -> list[str]:
        if not (found := values(accepted)):
            raise InputError(f"the query has no {' or '.join(accepted)}")
        return found

    target = required(names.target)[0]
    check_target_id(target, called="target name")
    reply_to = _address(required(names.reply_to)[0])
    archive = next(iter(values(names.archive)), None)
    sequences = values(names.sequence) if archive else required(names.sequence)
    ligands = [ligand for ligand in values(names.ligand) if not ligand.startswith("InChI=")]
    sequences += [f">ligand|\n{ligand}" for ligand in ligands if sequences]
    stoichiometry = next(iter(values(names.stoichiometry)), None)
    subunits = _subunits(target, sequences, stoichiometry) if sequences else ()
    return QueryForm(target, subunits, reply_to, archive, "\n".join(sequences), stoichiometry or "")


def fields_in_mail(message: EmailMessage, names: FieldNames) -> Fields:
    """Only a sequence continues over several lines, and it stops where a greeting or a signature starts."""
    fields: Fields = []
    continues = after_gap = False
    for line in map(str.strip, _body(message).splitlines()):
        # SMILES such as O=C=O looks like an assignment.
        is_ligand = continues and _ends_in_ligand_header(fields[-1][1])
        if not is_ligand and (assignment := ASSIGNMENT.fullmatch(line)):
            fields.append((assignment[1], assignment[2]))
            continues, after_gap = _key(assignment[1]) in map(_key, names.sequence), False
        elif not line:
            after_gap = bool(fields) and _ends_in_residues(fields[-1][1])
        elif continues := continues and line != "--" and (not after_gap or line.startswith(">")):
            fields[-1], after_gap = (fields[-1][0], f"{fields[-1][1]}\n{line}"), False
    return fields


def is_query(fields: Fields, names: FieldNames) -> bool:
    return any(_key(name) in map(_key, names.sequence + names.archive) for name, _ in fields)


def _ends_in_residues(sequence: str) -> bool:
    last_line = sequence.rpartition("\n")[2].strip()
    return bool(last_line) and not last_line.startswith(">")


def _ends_in_ligand_header(sequence: str) -> bool:
    last_line = sequence.rpartition("\n")[2].strip()
    return last_line.startswith(">") and stated_kind(last_line[1:]) == "ligand"


def _body(message: EmailMessage) -> str:
    part = message.get_body(("plain",))
    content = part.get_payload(decode=True) if part else None
    return content.decode(errors="replace") if isinstance(content, bytes) else ""


def _subunits(target: str, sequences: list[str], stoichiometry: str | None) -> tuple[Subunit, ...]:
    """A heteromer may come as one FASTA, or as a field for each chain."""
    texts = [text if "\n" in text else text.replace("\\n", "\n") for text in sequences]
    fasta = "\n".join(text if text.startswith(">") else f">\n{text}" for text in texts)
    try:
        return parse_target(target, fasta, stoichiometry).subunits
    except InputError as error:
        raise type(error)(f"{target}: {error}") from None


def _address(text: str) -> str:
    bracketed = re.fullmatch(r"[^<>@\r\n]*<([^<>]*)>", text)
    try:
        return ADDRESS.validate_python(bracketed[1] if bracketed else text)
    except ValidationError:
        raise InputError(f"reply address {text[:100]!r} isn't one plain mail address") from None


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
