"""A protein structure prediction meta-server. In a notebook, start with `load_pool`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from metaserver.comparison import compare as compare
    from metaserver.evaluation.season_evaluation import evaluate as evaluate
    from metaserver.export.model_files import export_models as export_models
    from metaserver.local_pool import load_pool as load_pool
    from metaserver.scoring.analysis.clusters import cluster as cluster
    from metaserver.scoring.analysis.clusters import diverse as diverse
    from metaserver.scoring.estimates.domains import domains as domains
    from metaserver.scoring.estimates.residues import expected_lddt as expected_lddt
    from metaserver.scoring.local import estimated_error as estimated_error
    from metaserver.scoring.local import local_confidence as local_confidence
    from metaserver.scoring.local import member_agreement as member_agreement
    from metaserver.screening.run import screen as screen

# No name here may be that of a submodule, which would replace it once imported.
_MODULES = {
    "cluster": "scoring.analysis.clusters",
    "compare": "comparison",
    "diverse": "scoring.analysis.clusters",
    "domains": "scoring.estimates.domains",
    "estimated_error": "scoring.local",
    "evaluate": "evaluation.season_evaluation",
    "expected_lddt": "scoring.estimates.residues",
    "export_models": "export.model_files",
    "load_pool": "local_pool",
    "local_confidence": "scoring.local",
    "member_agreement": "scoring.local",
    "screen": "screening.run",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that `metaserver --help` stays quick."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
