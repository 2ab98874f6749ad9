"""What a model's own file and its path tell."""

from __future__ import annotations

import hashlib
import posixpath
import re
from typing import Any

from metaserver.structures.io.trace import Trace
from metaserver.structures.prediction import FileFacts
from metaserver.structures.predictors.confidence import as_confidence
from metaserver.structures.predictors.duplicates import export_of, shape_of
from metaserver.structures.predictors.experiments import has_experimental_atoms
from metaserver.structures.predictors.known import KnownPredictors
from metaserver.structures.predictors.naming import casp_identity, model_name
from metaserver.structures.predictors.siblings import description_of

_NATIVE_NAME = re.compile(r"(?i:target|reference)|[TH]\d{4}(?:[sv]\d+)*o?(?:-D\d+|-T\d{4})?")


def file_facts(
    file: str, header: bytes, trace: Trace, predictors: KnownPredictors, **known: Any
) -> FileFacts:
    name = model_name(file)
    predictor, score = (None, None) if (is_casp := casp_identity(name)) else predictors.signature(header)
    if predictor and predictor.scored_by_plddt:
        plddt = as_confidence(trace.b_factors[trace.rows], "plddt")
        score = None if plddt is None else round(float(plddt.mean()), 2)
    matches = () if is_casp else predictors.matches(posixpath.dirname(file), name)
    is_model = (
        is_casp or predictor or b"PFRMAT" in header or not all(one.needs_proof for _, one, _ in matches)
    )
    original = "" if is_casp else export_of(header, known.get("block"))
    chains = hashlib.sha256()
    for chain in trace.chains:
        chains.update(b"%b:%b;" % (chain.sequence.encode(), chain.numbers.tobytes()))
    return FileFacts(
        file=file,
        header_score=score if predictor else trace.casp_score,
        signature=predictor.name if predictor else None,
        description="" if is_casp or predictor else description_of(header),
        export_of=original,
        may_be_native=_may_be_native(name, trace),
        has_experimental_atoms=not is_model and has_experimental_atoms(trace),
        chains=chains.hexdigest()[:16],
        # Only known files are compared by shape. For the rest, this spares hashing namesakes.
        shape=shape_of(trace) if predictor or matches or original else trace.ca[-1].tobytes(),
        **known,
    )


def _may_be_native(name: str, trace: Trace) -> bool:
    """CASP's natives have no header. Some predictors name models alike, so the B column must agree."""
    if not _NATIVE_NAME.fullmatch(name) or trace.casp_target:
        return False
    b_factors = trace.b_factors[trace.rows]
    return bool(1 < b_factors.min() < b_factors.max()) and as_confidence(b_factors, "auto") is None
