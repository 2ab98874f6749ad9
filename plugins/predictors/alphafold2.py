"""AlphaFold 2, and the programs that run its networks."""

from metaserver.hookspecs import ModelLayout, Predictor, ScoreLayout


def rankings(entry: str) -> list[ScoreLayout]:
    return [ScoreLayout(f"ranking_{by}.json", "ranking", entry=entry) for by in ("debug", "iptm", "ptm")]


_SCORES = [
    *rankings("model_{model}"),
    ScoreLayout("result_model_{model}.pkl.json", ranking_score="ranking_confidence"),  # AFsample's
]
_PAE = "pae_model_{model}.json"

ALPHAFOLD2 = Predictor(
    "AlphaFold2",
    [
        ModelLayout("ranked_{rank}", scores=_SCORES, pae=_PAE, may_be_copy=True),
        ModelLayout("relaxed_model_{model}", scores=_SCORES, pae=_PAE),
        ModelLayout("unrelaxed_model_{model}", scores=_SCORES, pae=_PAE),
    ],
    description="AlphaFold 2 and AlphaFold-Multimer, also as AFsample and AlphaPulldown run them.",
    aliases=["AF2", "AFM", "AlphaFold-Multimer", "AFsample", "AlphaPulldown"],
)

MASSIVEFOLD = Predictor(
    "MassiveFold",
    [
        ModelLayout("ranked_{rank}_relaxed_model_{model}", scores=_SCORES, pae=_PAE),
        ModelLayout("ranked_{rank}_unrelaxed_model_{model}", scores=_SCORES, pae=_PAE),
        ModelLayout("{job}_model_{n}_{weights}_pred_{sample}"),  # gathered from several runs
    ],
    description="MassiveFold's runs of AFmassive and ColabFold.",
    family=ALPHAFOLD2.name,
    aliases=["AFmassive"],
)


def _colabfold(state: str, model: str) -> ModelLayout:
    files = [f"{{job}}_scores_{model}.json", f"{{job}}_unrelaxed_{model}_scores.json"]  # before 1.4
    scores = [ScoreLayout(file, "colabfold") for file in files]
    return ModelLayout(f"{{job}}_{state}_{model}", scores=scores, pae=files, first_rank=1)


COLABFOLD = Predictor(
    "ColabFold",
    [
        ModelLayout("{job}_unrelaxed_{stage}.r{n}", set_aside="a snapshot of one of ColabFold's recycles"),
        *(
            _colabfold(state, model)
            for state in ("relaxed", "unrelaxed")
            for model in ("rank_{rank}_{model}", "alphafold2{model}", "deepfold{model}", "model_{model}")
        ),
    ],
    description="ColabFold and LocalColabFold.",
    family=ALPHAFOLD2.name,
    other_files="{job}predicted_aligned_error{version}.json",
)

ALPHAFOLD_DB = Predictor(
    "AlphaFold-DB",
    [ModelLayout("{job}-model_v{n}", pae="{job}-predicted_aligned_error_v{n}.json", needs_proof=True)],
    description="Entries of the AlphaFold Protein Structure Database.",
    family=ALPHAFOLD2.name,
    aliases=["AFDB"],
    headers=["AlphaFoldDB", "TITLE ALPHAFOLD MONOMER"],
    scored_by_plddt=True,
)
