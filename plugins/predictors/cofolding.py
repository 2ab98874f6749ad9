"""AlphaFold 3, and the predictors of its kind."""

from metaserver.hookspecs import ModelLayout, Predictor, ScoreLayout

from .alphafold2 import rankings

_SAMPLE = "seed-{seed}_sample-{sample}"


def _sample(name: str, prefix: str, *tables: str) -> ModelLayout:
    """The table has the score in full, and the summary only to two decimals."""
    scores = [ScoreLayout(f"{table}ranking_scores.csv", "table", entry=_SAMPLE) for table in tables]
    scores.append(ScoreLayout(f"{prefix}summary_confidences.json"))
    return ModelLayout(name, scores=scores, pae=f"{prefix}confidences.json")


def _best(prefix: str) -> ModelLayout:
    scores, pae = [ScoreLayout(f"{prefix}summary_confidences.json")], f"{prefix}confidences.json"
    return ModelLayout(f"{prefix}model", scores=scores, pae=pae, needs_proof=True, may_be_copy=True)


_ALPHAFOLD3_LAYOUTS = [
    _sample(f"{{job}}_{_SAMPLE}_model", f"{{job}}_{_SAMPLE}_", "../{job}_", "{job}_", "../"),
    _sample(f"{_SAMPLE}/{{job}}_model", "{job}_", "../{job}_", "../"),
    _sample(f"{_SAMPLE}/model", "", "../"),
    _best("{job}_"),
    _best(""),
]

ALPHAFOLD3 = Predictor(
    "AlphaFold3",
    [
        *_ALPHAFOLD3_LAYOUTS,
        *(  # MassiveFold's names
            ModelLayout(name, scores=[*rankings("af3_seed_{model}"), ScoreLayout(f"confidences/{name}.json")])
            for name in ("ranked_{rank}_af3_seed_{model}", "af3_seed_{model}")
        ),
    ],
    description="AlphaFold 3, also as AlphaPulldown and MassiveFold run it.",
    aliases=["AF3"],
    headers=["google-deepmind/alphafold3"],
)

ALPHAFOLD_SERVER = Predictor(
    "AlphaFold-Server",
    [
        ModelLayout(
            "fold_{job}_model_{rank}",
            scores=[ScoreLayout("fold_{job}_summary_confidences_{rank}.json")],
            pae="fold_{job}_full_data_{rank}.json",
        ),
        ModelLayout(  # renamed
            "{job}_model_{rank}",
            scores=[ScoreLayout("{job}_summary_confidences_{rank}.json")],
            pae="{job}_full_data_{rank}.json",
            needs_proof=True,
        ),
    ],
    description="Downloads from AlphaFold Server.",
    family=ALPHAFOLD3.name,
    headers=["alphafoldserver.com"],
)

RF3 = Predictor(
    "RF3",
    _ALPHAFOLD3_LAYOUTS,
    description="RoseTTAFold 3.",
    aliases=["RoseTTAFold3"],
    score_keys=["overall_plddt", "overall_pde"],
    borrows_layout=True,
)

_OPENFOLD3 = "{job}_seed_{seed}_sample_{sample}"
OPENFOLD3 = Predictor(
    "OpenFold3",
    [
        ModelLayout(
            f"{_OPENFOLD3}_model",
            scores=[
                ScoreLayout(f"{_OPENFOLD3}_confidences_aggregated.json", ranking_score="sample_ranking_score")
            ],
            pae=[f"{_OPENFOLD3}_confidences.json", f"{_OPENFOLD3}_confidences.npz"],
        )
    ],
    description="OpenFold3.",
    aliases=["OF3"],
)

PROTENIX = Predictor(
    "Protenix",
    [
        ModelLayout(
            f"{folder}{{job}}_sample_{{sample}}",
            scores=[ScoreLayout("{job}_summary_confidence_sample_{sample}.json")],
            pae="{job}_full_data_sample_{sample}.json",
            needs_proof=not folder,
        )
        for folder in ("seed_{seed}/predictions/", "")
    ],
    description="Protenix.",
    headers=["predicted_by_protenix"],
)

BOLTZ = Predictor(
    "Boltz",
    [
        ModelLayout(
            f"{folder}{{job}}_model_{{rank}}",
            scores=[
                ScoreLayout(
                    "confidence_{job}_model_{rank}.json",
                    ranking_score="confidence_score",
                    chain_pair_iptm="pair_chains_iptm",
                )
            ],
            pae="pae_{job}_model_{rank}.npz",
            needs_proof=not folder,
        )
        for folder in ("predictions/{job}/", "")
    ],
    description="Boltz-1 and Boltz-2.",
    other_files=["pde_{job}.npz", "plddt_{job}.npz", "affinity_{job}.json"],
)

CHAI = Predictor(
    "Chai-1",
    [
        ModelLayout(
            f"pred.{model}",
            scores=[
                ScoreLayout(
                    f"scores.{model}.{suffix}",
                    ranking_score="aggregate_score",
                    chain_pair_iptm="per_chain_pair_iptm",
                )
                for suffix in ("npz", "json")
            ],
            pae=[f"pae.{model}.npy", f"pae.{model}.npz"],
        )
        for model in ("model_idx_{sample}", "rank_{rank}", "model_idx_{sample}.rank_{rank}")
    ],
    description="Chai-1, and downloads from its web server.",
    aliases=["Chai"],
    headers=["Chai-1 predicted structure"],
)
