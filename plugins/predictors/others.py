"""Predictors of single models, and web servers."""

from metaserver.hookspecs import ModelLayout, Predictor, ScoreLayout

ESMFOLD = Predictor(
    "ESMFold", description="ESMFold and the ESM Atlas.", headers=["TITLE ESMFOLD"], scored_by_plddt=True
)

SWISS_MODEL = Predictor(
    "SWISS-MODEL",
    description="SWISS-MODEL.",
    headers=["SWISS-MODEL SERVER", "SWISS-MODEL server", "swissmodel.expasy.org"],
    header_score="REMARK 3 GMQE",
)

ROBETTA = Predictor(
    "Robetta",
    description="Robetta.",
    headers=["AUTHOR ROBETTA", "AUTHOR BAKER-ROBETTA"],
    confidence="angstrom",
)

_CSCORES = [ScoreLayout(file, "cscore", entry="model{rank}") for file in ("cscore", "cscore.txt")]
_WORKING_FILES = [f"{kind}{{n}}{{rest}}" for kind in ("combo", "closc", "threading", "rep", "CH_complex")]
ITASSER = Predictor(
    "I-TASSER",
    [
        ModelLayout("model{rank}", scores=_CSCORES, first_rank=1, needs_proof=True),
        *(
            ModelLayout(name, scores=_CSCORES, needs_proof=True, set_aside="one of I-TASSER's working files")
            for name in (*_WORKING_FILES, "init.dat")
        ),
    ],
    description="I-TASSER.",
    confidence="angstrom",
)
