"""Built-in predictors: how each lays out its output."""

from collections.abc import Callable

from metaserver.hookspecs import Predictor, hookimpl

from .alphafold2 import ALPHAFOLD2, ALPHAFOLD_DB, COLABFOLD, MASSIVEFOLD
from .cofolding import ALPHAFOLD3, ALPHAFOLD_SERVER, BOLTZ, CHAI, OPENFOLD3, PROTENIX, RF3
from .others import ESMFOLD, ITASSER, ROBETTA, SWISS_MODEL


@hookimpl
def register_predictors(register: Callable[[Predictor], None]) -> None:
    # Where a file's name or header fits two, the earlier wins.
    for predictor in (
        *(ALPHAFOLD2, BOLTZ, ALPHAFOLD_SERVER, OPENFOLD3, ALPHAFOLD3, RF3, PROTENIX, CHAI),
        *(MASSIVEFOLD, COLABFOLD, ALPHAFOLD_DB, ESMFOLD, SWISS_MODEL, ROBETTA, ITASSER),
    ):
        register(predictor)
