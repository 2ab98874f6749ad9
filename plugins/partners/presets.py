"""Well-known services: the general HTTP partner with other defaults. Every key can still be set."""

from __future__ import annotations

from typing import Any

from pydantic import Field, create_model

from .service import Service, ServiceSettings


def preset(name: str, description: str, **defaults: Any) -> type[Service]:
    """A default of `...` makes a key required."""
    fields: dict[str, Any] = {
        key: (ServiceSettings.model_fields[key].rebuild_annotation(), Field(default))
        for key, default in defaults.items()
    }
    settings = create_model("Settings", __base__=ServiceSettings, **fields)
    return type(name, (Service,), {"name": name, "description": description, "Settings": settings})


# A quick call is answered at once, and a slow one with 202 and an id.
NIM = {
    "url": "https://health.api.nvidia.com/v1/biology",
    "job_id_at": "header:NVCF-REQID",
    "poll_url": "https://api.nvcf.nvidia.com/v2/nvcf/pexec/status/{job_id}",
    "poll_interval": 10,
    "requests_per_minute": 30,
    "timeout": 900,
    # A result of over 5 MiB is a redirect to a zip in an accelerated S3 bucket, whose name isn't published.
    "allowed_hosts": ("*.s3-accelerate.amazonaws.com",),
    "zipped_reply": "*.response",
}
ALL_KINDS = ("protein", "rna", "dna", "ligand")
OWN_ALIGNMENT = {"main": {"a3m": {"alignment": ">query\n{sequence}", "format": "a3m"}}}
OPENFOLD3_FIELDS: dict[str, dict[str, Any]] = {
    "protein": {"sequence": "{sequence}", "msa": OWN_ALIGNMENT},
    "rna": {"sequence": "{sequence}", "msa": OWN_ALIGNMENT},
    "dna": {"sequence": "{sequence}"},
    "ccd": {"ccd_codes": "{sequence}"},
    "smiles": {"smiles": "{sequence}"},
}
OPENFOLD3_MOLECULES = [
    {"each": entity_type, "type": "{kind}", "id": "{chain}", **fields}
    for entity_type, fields in OPENFOLD3_FIELDS.items()
]

PRESETS = (
    preset(
        "swiss-model",
        "SWISS-MODEL's modelling API",
        url="https://swissmodel.expasy.org",
        token=...,
        authorization="Token {token}",
        submit_url="{url}/automodel",
        submit_json={"target_sequences": "{sequences}", "project_title": "{target}"},
        job_id_at="project_id",
        poll_url="{url}/project/{job_id}/models/summary/",
        state_at="status",
        links_at="models[].coordinates_url",
        scores_at="models[].gmqe",
        poll_interval=17,
        requests_per_minute=5.5,  # 2,000 in six hours
    ),
    preset(
        "esm-atlas",
        "ESMFold at the ESM Atlas",
        url="https://api.esmatlas.com",
        submit_url="{url}/foldSequence/v1/pdb/",
        submit_text="{sequence}",
        max_residues=400,
        max_chains=1,
        retry_statuses=(403,),  # how its host says "too many requests"
        requests_per_minute=6,
        concurrency=1,
    ),
    preset(
        "nim-boltz2",
        "Boltz-2 at NVIDIA NIM",
        **NIM,
        submit_url="{url}/mit/boltz2/predict",
        submit_json={
            "polymers": [
                {"each": "chain", "id": "{chain}", "molecule_type": "{kind}", "sequence": "{sequence}"}
            ],
            "ligands": [{"each": key, "id": "{chain}", key: "{sequence}"} for key in ("ccd", "smiles")],
            "diffusion_samples": 5,
        },
        models_at="structures[].structure",
        scores_at="confidence_scores[]",
        takes=ALL_KINDS,
        max_chains=12,
        max_chain_residues=4096,
    ),
    preset(
        "nim-openfold3",
        "OpenFold3 at NVIDIA NIM",
        **NIM,
        submit_url="{url}/openfold/openfold3/predict",
        submit_json={"inputs": [{"output_format": "cif", "molecules": OPENFOLD3_MOLECULES}]},
        models_at="outputs[].structures_with_scores[].structure",
        scores_at="outputs[].structures_with_scores[].confidence_score",
        takes=ALL_KINDS,
        max_chains=32,
        max_chain_residues=4096,
    ),
    preset(
        "nim-openfold2",
        "OpenFold2 at NVIDIA NIM",
        **NIM,
        submit_url="{url}/openfold/openfold2/predict-structure-from-msa-and-template",
        submit_json={"sequence": "{sequence}"},
        models_at="structures_in_ranked_order[].structure",
        scores_at="structures_in_ranked_order[].confidence",
        max_chains=1,
        max_residues=1000,
    ),
    preset(
        "nim-esmfold",
        "ESMFold at NVIDIA NIM",
        **NIM,
        submit_url="{url}/nvidia/esmfold",
        submit_json={"sequence": "{sequence}"},
        models_at="pdbs[]",
        max_chains=1,
        max_residues=1024,
    ),
)
