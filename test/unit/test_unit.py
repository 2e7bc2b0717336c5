"""Builds the C unit tests of this folder, and runs each case as a test. See support/unit.h."""

import functools
import os
import re
import subprocess
from pathlib import Path

import pytest

from support.cluster import REPOSITORY

CASES = [
    (source.stem, case)
    for source in sorted(Path(__file__).parent.glob("*.c"))
    for case in re.findall(r"^TEST\((\w+)\)", source.read_text(), re.MULTILINE)
]


@functools.cache
def build(program):
    command = ["make", "-s", f"-j{os.cpu_count()}", "-f", "test/unit/Makefile", program]
    environment = os.environ | {"MAKEFLAGS": ""}
    return subprocess.run(command, cwd=REPOSITORY, env=environment, capture_output=True, text=True)


def require_success(process):
    if process.returncode != 0:
        pytest.fail(f"status {process.returncode}\n{process.stdout}{process.stderr}", pytrace=False)


@pytest.mark.parametrize(("module", "case"), CASES)
def test_unit(module, case, tmp_path):
    program = f"build/unit/{module}"
    require_success(build(program))
    command = [REPOSITORY / program, case]
    require_success(
        subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace", timeout=300)
    )
