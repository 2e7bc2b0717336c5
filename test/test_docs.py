"""The docs: their links and paths, their coverage of the interface, and their SQL examples."""

import os
import re
import shutil
from datetime import UTC, datetime

import psycopg
import pytest

from support.cluster import REPOSITORY
from support.engines import import_notebooks

README = REPOSITORY / "README.md"
MANUAL = sorted((REPOSITORY / "docs").rglob("*.md"))
PAGES = [README, *MANUAL]
REFERENCE = REPOSITORY / "docs/reference"

FENCED = re.compile(r"^```.*?^```$", re.M | re.S)
EXAMPLE = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```sql\n(.*?)^```$", re.M | re.S)
END_OF_STATEMENT = re.compile(r"; *(?:--.*)?$", re.M)
PATH = re.compile(r"(?<![\w/.-])(?:src|test|tools|bench|sql|expected|notebooks|\.ci)/[\w./-]*\b")
SOURCE_FILE = re.compile(r"`([\w/]+\.(?:c|h|py))`")


def path_of(page):
    return str(page.relative_to(REPOSITORY))


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=path_of)


def prose(page):
    return FENCED.sub("", page.read_text())


def links(page):
    """The file and anchor of each relative link."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def undocumented(names, pages="*.md"):
    """The names that those pages of the reference do not have as code."""
    # The benchmarks call every function, which says nothing about it.
    texts = [prose(page) for page in REFERENCE.glob(pages) if page.name != "speed.md"]
    code = " ".join(span for text in texts for span in re.findall(r"`[^`]+`", text))
    assert names
    return {name for name in names if not re.search(rf"\b{re.escape(name)}\b", code)}


def column(db, query):
    return [value for (value,) in db.execute(query)]


@each_page([*PAGES, REPOSITORY / "CHANGELOG.md"])
def test_links_resolve(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


@each_page(PAGES)
def test_named_files_exist(page):
    text = page.read_text()
    assert [path for path in PATH.findall(text) if not (REPOSITORY / path).exists()] == []

    # A page may name a file without the folders that it has just spoken of.
    for name in SOURCE_FILE.findall(text):
        if not PATH.match(name):
            assert [*REPOSITORY.glob(f"src/**/{name}"), *REPOSITORY.glob(f"test/**/{name}")], name


def test_pages_that_the_sources_name_exist():
    named = {
        path
        for pattern in ("src/**/*.[ch]", "src/**/*.sql", "test/**/*.py", "bench/*.py")
        for file in REPOSITORY.glob(pattern)
        for path in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", file.read_text())
    }
    assert named
    assert named - {path_of(page) for page in MANUAL} == set()


def test_readme_lists_every_page():
    table = README.read_text().partition("## Documentation")[2]
    assert [path for path in map(path_of, MANUAL) if f"({path})" not in table] == []


PUBLIC_ROUTINES = """
    pg_proc p WHERE pronamespace = 'fabric'::regnamespace AND NOT EXISTS (
        SELECT FROM pg_foreign_data_wrapper WHERE p.oid IN (fdwhandler, fdwvalidator))"""
VIEW_COLUMNS = """
    pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE relnamespace = 'fabric'::regnamespace"""


@pytest.mark.parametrize(
    ("pages", "query"),
    [
        ("functions.md", f"SELECT proname FROM {PUBLIC_ROUTINES}"),
        ("*.md", f"SELECT unnest(proargnames) FROM {PUBLIC_ROUTINES}"),
        ("views.md", f"SELECT unnest(ARRAY[relname, attname]) FROM {VIEW_COLUMNS}"),
        ("options.md", "SELECT name FROM pg_settings WHERE name LIKE 'fabric.%'"),
        ("roles.md", "SELECT unnest('{fabric_reader,fabric_maintainer,fabric_admin}'::regrole[])"),
    ],
    ids=["functions", "arguments_and_results", "views_and_columns", "settings", "roles"],
)
def test_every_name_is_in_the_reference(db, pages, query):
    db.execute("LOAD 'pg_fabric'")
    assert undocumented(column(db, query), pages) == set()


def test_every_alert_is_in_the_reference(db):
    [comment] = column(
        db,
        f"""SELECT col_description(attrelid, attnum) FROM {VIEW_COLUMNS}
            AND (relname, attname) = ('alerts', 'kind')""",
    )
    assert undocumented(re.split(", | or ", comment), "alerts.md") == set()


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        ("findings/*.c", r'(?:pgf_add_finding|add_curable)\(\s*findings,\s*"(\w+)"'),
        ("planner/damage.c", r'\{\s*"(\w+)",'),
    ],
    ids=["findings", "damage"],
)
def test_every_finding_is_in_the_reference(files, kind):
    source = "".join(file.read_text() for file in (REPOSITORY / "src").glob(files))
    assert undocumented(re.findall(kind, source), "findings.md") == set()


@pytest.mark.parametrize(
    "catalog", ["pg_foreign_server", "pg_user_mapping", "pg_foreign_table", "pg_attribute"]
)
def test_every_option_is_in_the_reference(db, catalog):
    with pytest.raises(psycopg.errors.FdwInvalidOptionName) as caught:
        db.execute("SELECT fabric.fdw_validator('{unknown=1}', %s::regclass)", [catalog])
    valid = caught.value.diag.message_hint.partition(":")[2]
    assert undocumented(re.findall(r"\w+", valid), "options.md") == set()


@pytest.fixture
def examples_lakehouse(fabric, samples):
    """The sample tables, with the notebooks, history and other tables that examples speak of."""
    import_notebooks(fabric, samples)
    for schema, name in ("dbo", "Staging"), ("staging", "Orders"), ("ops", "Files"):
        shutil.copytree(samples.table_folder("DimStore"), samples.table_folder(name, schema))
    log = samples.table_folder("FactSales") / "_delta_log"
    for version in range(1, 121):
        (log / f"{version:020}.json").write_text('{"commitInfo": {"operation": "WRITE"}}\n')
    long_ago = datetime(2020, 1, 1, tzinfo=UTC).timestamp()
    os.utime(log / f"{0:020}.json", (long_ago, long_ago))
    return samples


def run(db, statement):
    is_remote = "CREATE SERVER" in statement and "OPTIONS (folder " not in statement
    assert not is_remote, "it would lead away from the emulator"
    if "CALL fabric.wait" in statement:
        # A paused job would be awaited for ever.
        db.execute("SELECT fabric.cancel(job_id) FROM fabric.jobs WHERE finished_at IS NULL")
        with pytest.raises(psycopg.Error, match="cancelled"):
            db.execute(statement)
    else:
        db.execute(statement)


@each_page([page for page in PAGES if EXAMPLE.search(page.read_text())])
def test_examples_run(fabric, examples_lakehouse, sales, page):
    """A page's examples run in order. Those that are marked or have placeholders are parsed."""
    sales.execute("SELECT fabric.pause('sales')")
    if page.name == "folder-servers.md":
        shutil.copytree(
            examples_lakehouse.table_folder("FactSales"), examples_lakehouse.table_folder("orders")
        )
        sales.execute("SELECT fabric.pause()")
    for marker, example in EXAMPLE.findall(page.read_text()):
        if marker or "'…'" in example:
            sales.execute(f"DO $example$ BEGIN RETURN; {example} END $example$")
            continue
        local = example.replace("'/data/lake", f"'{examples_lakehouse.tables_folder}")
        for statement in END_OF_STATEMENT.split(local):
            run(sales, statement)
    assert fabric.livy.sessions == []
    assert not fabric.scheduler.instances
