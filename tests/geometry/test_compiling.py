"""Kernels in fresh processes: the disk cache, and processors other than this one."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba.core.codegen import get_host_cpu_features

import metaserver.geometry
from metaserver.geometry.superposition import PairSearch
from metaserver.testing.backbones import backbone

GENERIC = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}

KERNEL = """
from metaserver.geometry.compiling import njit
from metaserver.geometry.fitting import Point, dot

@njit
def square(x):
    return dot(Point(x, x, x), Point(x, x, x))
"""
CALL_KERNEL = """
import json
from metaserver.geometry.kernel import square
value, cached = square(2), bool(square.stats.cache_hits)
print(json.dumps({"value": value, "cached": cached}))
"""
CALL_SEARCH = """
import numpy as np
from metaserver.geometry.superposition import PairSearch
print(PairSearch(np.load("ca.npy"), range(40), range(1, 41), [151] * 40).sums().tolist())
"""


def run_python(code, folder, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    command = [sys.executable, "-B", "-c", code]
    return json.loads(subprocess.check_output(command, cwd=folder, env=inherited | variables))


@pytest.fixture
def geometry(tmp_path):
    """A copy of the package, holding one more small kernel."""
    copy = tmp_path / "metaserver/geometry"
    source = Path(metaserver.geometry.__file__).parent
    shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy.parent / "__init__.py").touch()
    (copy / "kernel.py").write_text(KERNEL)
    return copy


@pytest.fixture
def call(geometry, tmp_path):
    home = str(tmp_path / "home")
    return lambda **variables: run_python(CALL_KERNEL, tmp_path, HOME=home, XDG_CACHE_HOME=home, **variables)


def test_a_second_process_loads_the_kernel_unless_its_processor_differs(call):
    assert not call()["cached"]
    assert call() == {"value": 12, "cached": True}
    assert not call(**GENERIC)["cached"]


def test_editing_a_helper_or_what_it_imports_compiles_the_kernel_again(geometry, call):
    call()
    fitting, simd = geometry / "fitting.py", geometry / "simd.py"
    fitting.write_text(fitting.read_text().replace(" + a.z * b.z\n", "\n", 1))
    assert call()["value"] == 8
    simd.write_text(simd.read_text() + "# edited\n")
    assert not call()["cached"]


def test_editing_a_module_that_the_kernel_does_not_use_leaves_it_cached(geometry, call):
    call()
    (geometry / "rmsd.py").write_text("# edited\n")
    assert call()["cached"]


def test_an_unwritable_install_caches_in_the_home_folder(geometry, call):
    (geometry / "__pycache__").touch()  # unlike permissions, a file in the way stops root too
    call()
    assert call()["cached"]


def test_with_nowhere_to_write_the_kernel_still_runs(geometry, call, tmp_path):
    (geometry / "__pycache__").touch()
    (tmp_path / "home").touch()
    assert call()["value"] == 12


@pytest.mark.parametrize("processor", [GENERIC, AVX2], ids=["generic", "AVX2"])
def test_other_processors_give_all_but_the_same_scores(processor, tmp_path):
    if not set(processor["NUMBA_CPU_FEATURES"].split(",")) <= {"", *get_host_cpu_features().split(",")}:
        pytest.skip("this processor can't run that code")
    ca = backbone(151).atoms[:, 1] + np.random.default_rng(0).normal(0, 0.3, (41, 151, 3)).cumsum(axis=1)
    np.save(tmp_path / "ca.npy", ca)
    here = PairSearch(ca, range(40), range(1, 41), [151] * 40).sums()
    there = run_python(CALL_SEARCH, tmp_path, NUMBA_CACHE_DIR=str(tmp_path), **processor)
    differences = abs(there - here) / 151
    assert differences.mean() < 0.001
    assert differences.max() < 0.05
