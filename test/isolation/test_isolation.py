"""Each spec of specs/, run by PostgreSQL's own isolation tester."""

import subprocess
from pathlib import Path

import pytest

from support.cluster import pg_config
from support.fleet import make_table
from support.servers import create_server

FOLDER = Path(__file__).parent


@pytest.mark.parametrize("name", sorted(spec.stem for spec in FOLDER.glob("specs/*.spec")))
def test_spec(fabric, lakehouse, cluster, database, sales, name):
    other = lakehouse.workspace.add_lakehouse("other")
    create_server(sales, fabric, other, "other")
    for table in "abc":
        make_table(lakehouse, table, 20)
        make_table(other, table, 20)

    tester = pg_config("pgxs").parents[1] / "test/isolation/isolationtester"
    result = subprocess.run(
        [tester, f"dbname={database}"],
        input=(FOLDER / f"specs/{name}.spec").read_text(),
        env=cluster.client_environment(database),
        capture_output=True,
        text=True,
    )
    results = FOLDER.parents[1] / "results"
    results.mkdir(exist_ok=True)
    (results / f"{name}.out").write_text(result.stdout)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == (FOLDER / f"expected/{name}.out").read_text()
