"""The one Python file from which Livy's statements and our notebook both come."""

import ast
import json
import re
import runpy
import subprocess
import sys

import pytest

from support.cluster import REPOSITORY, scalar
from support.delta_logs import Log, add
from support.engines import OUR_NOTEBOOK
from support.jobs import job_in_state
from support.notebook import SOURCE, notebook_text, sections


@pytest.fixture(scope="module")
def source():
    return runpy.run_path(str(SOURCE))


def undefined_names(code, given):
    """As ruff finds them."""
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select=F821", "-"]
    code = f"{' = '.join(given)} = None\n{code}"
    done = subprocess.run([*command, "--output-format=json"], input=code.encode(), stdout=-1)
    return {re.search("`(.*)`", each["message"])[1] for each in json.loads(done.stdout)}


def test_committed_notebook_is_up_to_date():
    assert OUR_NOTEBOOK.read_text() == notebook_text(), 'run "make notebook"'


def test_notebook_defines_all_that_it_uses():
    cells = json.loads(OUR_NOTEBOOK.read_text())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    assert undefined_names(code, ["spark", "notebookutils"]) == set()
    assert undefined_names(code, ["spark"]) == {"notebookutils"}


def test_engine_and_notebook_agree_on_the_request_version(source):
    engine = (REPOSITORY / "src/engines/notebook_engine.c").read_text()
    assert f"#define REQUEST_VERSION {source['REQUEST_VERSION']}\n" in engine


def test_no_string_spans_lines():
    """A statement drops lines by how they begin, which would damage such a string."""
    tree = ast.parse("".join(sections().values()))
    strings = [node for node in ast.walk(tree) if isinstance(node, ast.Constant | ast.JoinedStr)]
    assert [node.lineno for node in strings if node.lineno != node.end_lineno] == []


@pytest.mark.parametrize(
    ("call", "unreached"),
    [
        ("optimize('t')", set()),
        ("write_checkpoint('t')", set()),
        ("set_retention('t', '30 days')", set()),
        ("analyze_table('t')", set()),
        ("vacuum('t', engine => 'livy')", {"confirmed_inventory"}),
        ("vacuum('t', lakehouse_inventory => 't')", set()),
    ],
)
def test_statement_has_the_sections_that_it_needs(
    fabric, lakehouse, sales, no_jvm, call, unreached
):
    Log(lakehouse.table_folder("t")).create(add("a"))
    job_id = scalar(sales, f"SELECT job_id FROM fabric.{call}")
    job_in_state(sales, job_id, "succeeded", "failed")

    [statement] = fabric.livy.sessions[0].statements
    assert undefined_names(statement.code, ["spark"]) == unreached
    assert "def exit_value" not in statement.code


def test_text_stays_text_in_spark_sql(source):
    assert source["literal"]("it's \\ ${x} {y}") == r"'it\'s \\ $\{x} {y}'"
    assert source["quoted"]("a`b", "c.d") == "`a``b`.`c.d`"
    with pytest.raises(ValueError, match="would expand a variable"):
        source["quoted"]("${x}")


def test_notebook_runs_no_sql_from_a_parameter(source):
    request = {"version": 2, "marker": "m", "action": "rewrite", "plan": {"where": " WHERE true"}}
    assert "runs no SQL" in source["answer"](None, request)["error"]
