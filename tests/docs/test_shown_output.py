"""What the manual shows in a ```console block is what the command prints on the test data."""

import shutil

import pytest

from tests.support.manual import blocks_of, examples_in, holds
from tests.support.outside import unpacked
from tests.support.terminal import Terminal


@pytest.fixture(scope="module")
def terminal(tmp_path_factory):
    terminal = Terminal(tmp_path_factory.mktemp("shown"))
    terminal.environment["COLUMNS"] = "120"
    outputs = unpacked("data/other/predictor-outputs.tar.xz") / "predictor-outputs"
    folders = {f"6BJ9/{name}": outputs / name / "6BJ9" for name in ("alphafold3", "boltz", "chai1")}
    folders["T234"] = unpacked("data/suites/antibody-antigen.tar.xz") / "T234/models"
    folders["nanobodies"] = unpacked("data/suites/nanobody-screen.tar.xz")
    for name, folder in folders.items():
        shutil.copytree(folder, terminal.folder / name)
    shutil.copy(outputs / "native_6BJ9.cif", terminal.folder)
    return terminal


BLOCKS = [block for page in ("README.md", "docs/choosing.md") for block in blocks_of(page)]
EXAMPLES = [example for language, text in BLOCKS if language == "console" for example in examples_in(text)]


@pytest.mark.parametrize(("command", "passages"), EXAMPLES, ids=[command for command, _ in EXAMPLES])
def test_shown_output_is_real(command, passages, terminal):
    output = terminal.run(f"{command} 2>&1")
    assert passages
    for passage in passages:
        assert holds(output, passage), f"The manual shows\n{passage}\nbut the command prints\n{output[:6000]}"
