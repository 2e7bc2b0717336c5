"""Makes our notebook from the Python that runs in Spark. "make notebook" runs this file."""

import json
import re

from support.cluster import REPOSITORY
from support.engines import OUR_NOTEBOOK

SOURCE = REPOSITORY / "src/engines/maintenance.py"
SECTIONS = ["basics", "rewrite", "checkpoint", "vacuum", "inventory", "deletion", "notebook"]

INTRODUCTION = """\
# pg_fabric maintenance

Maintains one Delta table, and exits with a JSON object that holds Spark's `metrics`.

- **From a pipeline**, set `lakehouse_name`, `schema_name` and `table_name`. It runs OPTIMIZE. \
Leave `schema_name` empty for a lakehouse without schemas.
- **From pg_fabric**, `request` says what to do. The extension knows this notebook by its name, \
which must begin with `pg_fabric`.

No parameter is ever run as code. The cells come from pg_fabric's `src/engines/maintenance.py`."""

PARAMETERS = 'lakehouse_name = ""\nschema_name = ""\ntable_name = ""\nrequest = ""'
ENDING = (
    "value = exit_value(spark, request, lakehouse_name, schema_name, table_name)\n"
    "notebookutils.notebook.exit(value)"
)

METADATA = {
    "kernelspec": {
        "display_name": "Synapse PySpark",
        "language": "Python",
        "name": "synapse_pyspark",
    },
    "language_info": {"name": "python"},
    "microsoft": {"language": "python", "language_group": "synapse_pyspark"},
}


def sections() -> dict[str, str]:
    _, *pieces = re.split(r"^# %% (.*)\n", SOURCE.read_text(), flags=re.MULTILINE)
    return dict(zip(pieces[::2], pieces[1::2], strict=True))


def _cell(kind: str, source: str, **metadata: object) -> dict[str, object]:
    lines = source.strip().splitlines(keepends=True)
    unrun: dict[str, object] = {"execution_count": None, "outputs": []} if kind == "code" else {}
    return {"cell_type": kind, "metadata": metadata, "source": lines, **unrun}


def notebook_text() -> str:
    cells = [
        _cell("markdown", INTRODUCTION),
        _cell("code", PARAMETERS, tags=["parameters"]),
        *(_cell("code", sections()[name]) for name in SECTIONS),
        _cell("code", ENDING),
    ]
    notebook = {"cells": cells, "metadata": METADATA, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(notebook, indent=1) + "\n"


if __name__ == "__main__":
    OUR_NOTEBOOK.write_text(notebook_text())
