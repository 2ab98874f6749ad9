"""What the manual shows in a ```console block is what the command prints on the test data."""

import re
import shutil

import pytest

from tests.support.manual import blocks_of
from tests.support.outside import unpacked
from tests.support.terminal import Terminal

NUMBER = re.compile(r"\d+\.\d+")
ROUNDING = 0.011  # the last digit of a score can differ between processors


def examples_of(page):
    """Each command, with the passages of its output. A line of `...` stands between two passages."""
    for language, text in blocks_of(page):
        if language == "console":
            for example in re.split(r"(?m)^\$ ", text)[1:]:
                command, _, shown = example.partition("\n")
                yield command, [each for each in re.split(r"(?m)^\.\.\.$", shown) if each.strip()]


def holds(output, passage):
    """Whether the output has the passage's words and numbers, however they are wrapped."""
    words = (map(re.escape, NUMBER.split(word)) for word in passage.split())
    pattern = r"\s+".join(f"({NUMBER.pattern})".join(parts) for parts in words)
    numbers = [float(each) for each in NUMBER.findall(passage)]
    return any(
        list(map(float, match.groups())) == pytest.approx(numbers, abs=ROUNDING)
        for match in re.finditer(pattern, output)
    )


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


EXAMPLES = [example for page in ("README.md", "docs/choosing.md") for example in examples_of(page)]


@pytest.mark.parametrize(("command", "passages"), EXAMPLES, ids=[command for command, _ in EXAMPLES])
def test_shown_output_is_real(command, passages, terminal):
    output = terminal.run(f"{command} 2>&1")
    assert passages
    for passage in passages:
        assert holds(output, passage), f"The manual shows\n{passage}\nbut the command prints\n{output[:6000]}"
