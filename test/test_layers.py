"""The rule of src/layers.txt, as "make lint" checks it on a small tree with a planted fault."""

import shutil
import subprocess

import pytest

from support.cluster import REPOSITORY

SOUND = {
    "base/low.h": "extern int low(void);\n",
    "base/low.c": '#include "base/low.h"\n\nint\nlow(void)\n{\n\treturn 0;\n}\n',
    "jobs/high.h": "extern int high(void);\n",
    "jobs/high.c": (
        '#include "postgres.h"\n\n#include "base/low.h"\n#include "jobs/high.h"\n\n'
        "int\nhigh(void)\n{\n\treturn low();\n}\n"
    ),
}


def lint(tree, sources):
    for name in ("Makefile", "pg_fabric.control", ".clang-format", ".clang-tidy"):
        shutil.copy(REPOSITORY / name, tree)
    shutil.copytree(REPOSITORY / "tools", tree / "tools")
    # A copy of this script would fit the shared tools to a tree that lacks their requirements.
    (tree / "tools/setup").write_text(f"#!/bin/sh\nexec '{REPOSITORY}/tools/setup'\n")
    shutil.copytree(REPOSITORY / "src", tree / "src", ignore=shutil.ignore_patterns("*.[chod]"))
    for name, text in sources.items():
        (tree / "src" / name).parent.mkdir(exist_ok=True)
        (tree / "src" / name).write_text(text)
    files = " ".join(f"src/{name}" for name in sources)
    command = ["make", "-s", "lint", f"FILES={files}"]
    return subprocess.run(command, cwd=tree, capture_output=True, text=True)


def test_sound_tree_passes(tmp_path):
    done = lint(tmp_path, SOUND)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "lint: layers" in done.stdout


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("base/x.h", '#include "jobs/high.h"\n', "uses jobs/high.h, but jobs is a higher layer"),
        (
            "base/x.c",
            "extern int high(void);\nextern int (*hook)(void);\nint (*hook)(void) = high;\n",
            "uses high, but jobs is a higher layer",
        ),
        ("base/x.h", '#include "postgres.h"\n', "includes postgres.h, but must build without"),
        ("base/x.h", "#include <postgres.h>\n", "includes postgres.h, but must build without"),
        ("stray/x.h", "extern int x;\n", "its folder is not in layers.txt"),
    ],
)
def test_planted_fault_fails(tmp_path, name, text, complaint):
    done = lint(tmp_path, SOUND | {name: text})
    assert done.returncode != 0
    assert f"src/{name}: {complaint}" in done.stderr
    assert "lint: failed: layers" in done.stderr
