"""Seeded random queries give the same rows through a foreign table as on a local copy."""

import random
import re
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from psycopg import ClientCursor

QUERIES = 250
TEXTS = ["", " ", "a", "a ", "a  ", "A", "A ", "a\t", "ab", "aB", "b", "é", "É", "e\u0301", "ß"]
TEXTS += ["ss", "東京", "東京 ", "😀", "\uffee", "it's", "50%", "a_b", "[a]", "a\\\nb", "Ω", "ω"]
BIG = "9" * 28 + "." + "9" * 10

# A column's Delta type, its type here, and the values that it holds.
COLUMNS = {
    "flag": (pa.bool_(), "boolean", [True, False]),
    "small": (pa.int16(), "smallint", [-(2**15), -1, 0, 2, 3, 2**15 - 1]),
    "whole": (pa.int32(), "integer", [-(2**31), -3, 0, 2, 3, 2**31 - 2, 2**31 - 1]),
    "big": (pa.int64(), "bigint", [-(2**63), 0, 2, 2**53 + 1, 2**63 - 2, 2**63 - 1]),
    "price": (
        pa.decimal128(10, 2),
        "numeric(10, 2)",
        [Decimal(v) for v in ("-99999999.99", "-2.50", "-0.01", "0.00", "2.00", "99999999.99")],
    ),
    "exact": (
        pa.decimal128(38, 10),
        "numeric(38, 10)",
        [Decimal(v) for v in (f"-{BIG}", "0E-10", "1E-10", "0.3333333333", BIG)],
    ),
    "single": (pa.float32(), "real", [-3e38, 0.0, 0.1, 2.0, 2.5]),
    "double": (pa.float64(), "float8", [-1.7976931348623157e308, 0.0, 2.3e-308, 0.1, 2.5, 1e22]),
    "name": (pa.string(), "text", TEXTS),
    "code": (pa.string(), 'text COLLATE "C"', TEXTS),
    "day": (pa.date32(), "date", [date.min, date(1899, 12, 31), date(2024, 2, 29), date.max]),
    "moment": (
        pa.timestamp("us", "UTC"),
        "timestamp",
        [datetime.min, datetime(1999, 12, 31, 23, 59, 59, 1), datetime(2024, 2, 29), datetime.max],
    ),
    "instant": (
        pa.timestamp("us", "UTC"),
        "timestamptz",
        [datetime(1899, 12, 31, 12), datetime(2024, 2, 29), datetime(2024, 2, 29, 0, 0, 0, 1)],
    ),
    "bytes": (pa.binary(), "bytea", [b"", b"\0", b"a", b"a\0", b"\xff"]),
}

# Values that no remote column can hold, or that lie between those that it can.
NUMBERS = ["2.5", "-2.505", "2.000", "NaN", "Infinity", "-Infinity", "1e38", "-1e38", "1e-50"]
NUMBERS += ["-1e-50", "0." + "3" * 45, f"{BIG}1", f"-{BIG}1", str(2**63), str(-(2**63) - 1)]
NUMBERS_AND_TYPES = [(n, "numeric") for n in NUMBERS] + [(2**40, "bigint"), (2, "smallint")]
FLOATS = [(f, "float8") for f in ("NaN", "Infinity", "-Infinity", "-0", "5e-324", "-5e-324", "0.1")]
TIMES = [(t, "timestamp") for t in ("infinity", "-infinity", "2024-02-29 12:00", "1899-12-31 1:00")]
TIMES += [(d, "date") for d in ("infinity", "0001-12-31 BC", "10000-01-01", "2024-02-29")]
STRANGERS = dict.fromkeys(("small", "whole", "big", "price", "exact"), NUMBERS_AND_TYPES)
STRANGERS |= {"single": FLOATS, "double": FLOATS, "day": TIMES, "moment": TIMES, "instant": TIMES}

PAIRS = [("small", "whole"), ("whole", "big"), ("name", "code"), ("single", "double")]
PAIRS += [("price", "exact"), ("day", "moment"), ("whole", "price")]
PATTERNS = ["a%", "A%", "%a%", "a %", "% ", "_%", "[a%", "50\\%%", "a\\_%", "%東%", "%", "a"]
OPERATORS = ["=", "=", "<>", "<", "<=", ">", ">="]


class Query:
    """A random query on the table `{}`, whose values are parameters."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.parameters = []
        self.is_ordered = self.rng.random() < 0.6
        self.text = self.aggregation() if self.rng.random() < 0.4 else self.scan()

    def parameter(self, value, type_name):
        self.parameters.append(value if value is None or type_name == "bytea" else str(value))
        return f"${len(self.parameters)}::{type_name}"

    def value(self, column):
        _, type_name, values = COLUMNS[column]
        if column in STRANGERS and self.rng.random() < 0.4:
            return self.parameter(*self.rng.choice(STRANGERS[column]))
        value = None if self.rng.random() < 0.05 else self.rng.choice(values)
        if column == "instant" and value:
            value = f"{value}+00"
        return self.parameter(value, re.split("[ (]", type_name)[0])

    def condition(self, depth=0):
        column = self.rng.choice([*COLUMNS, "name", "name", "code"])
        negation, operator = self.rng.choice(["", "NOT"]), self.rng.choice(OPERATORS)
        match self.rng.randrange(12 if depth < 2 else 9):
            case 0:
                return self.rng.choice([f"{column} IS {negation} NULL", f"{negation} flag"])
            case 1:
                return f" {operator} ".join(self.rng.choice(PAIRS))
            case 2:
                return f"name {negation} LIKE '{self.rng.choice(PATTERNS)}'"
            case 3 | 4:
                values = ", ".join(self.value(column) for _ in range(self.rng.randint(2, 4)))
                return f"{column} {negation} IN ({values})"
            case 5:
                return f"{self.value(column)} {operator} {column}"
            case 6 | 7 | 8:
                return f"{column} {operator} {self.value(column)}"
        joint = self.rng.choice(["AND", "OR", "OR"])
        return f"{negation} ({self.condition(depth + 1)} {joint} {self.condition(depth + 1)})"

    def where(self):
        return f"WHERE {self.condition()}" if self.rng.random() < 0.85 else ""

    def order(self, keys):
        if not self.is_ordered:
            return ""
        directions = ["", "DESC", "NULLS FIRST", "DESC NULLS LAST"]
        clause = "ORDER BY " + ", ".join(f"{key} {self.rng.choice(directions)}" for key in keys)
        if self.rng.random() < 0.6:
            clause += f" LIMIT {self.parameter(self.rng.choice([None, 0, 1, 7, 30]), 'bigint')}"
        return clause + self.rng.choice(["", "", " OFFSET 3"])

    def scan(self):
        columns = ", ".join(["id", *self.rng.sample(list(COLUMNS), 3)])
        keys = [*self.rng.sample(list(COLUMNS), self.rng.randint(0, 2)), "id"]
        return f"SELECT {columns} FROM {{}} {self.where()} {self.order(keys)}"

    def aggregate(self):
        column = self.rng.choice(list(COLUMNS))
        choices = ["count(*)", f"count({column})", f"count(DISTINCT {column})"]
        if column not in ("flag", "bytes"):
            choices += [f"min({column})", f"max({column})"]
        if STRANGERS.get(column) is NUMBERS_AND_TYPES:
            choices += [f"sum({column})"] * 4
        return self.rng.choice(choices)

    def aggregation(self):
        groups = self.rng.sample([*COLUMNS, "name", "name"], self.rng.randint(0, 2))
        aggregates = [self.aggregate() for _ in range(self.rng.randint(1, 2))]
        text = f"SELECT {', '.join(groups + aggregates)} FROM {{}} {self.where()}"
        if groups:
            text += f" GROUP BY {', '.join(groups)}"
        if self.rng.random() < 0.2:
            text += " HAVING count(*) > 4"
        return f"{text} {self.order([aggregates[0], *groups])}"


@pytest.fixture
def tables(lakehouse, sales):
    """The same rows in the foreign table `remote` and the table `copy`."""
    rng = random.Random(0)
    ids = range(200)
    data = {
        name: [rng.choice([*values, None]) for _ in ids] for name, (*_, values) in COLUMNS.items()
    }
    arrays = {name: pa.array(data[name], COLUMNS[name][0]) for name in COLUMNS}
    write_deltalake(lakehouse.table_folder("remote"), pa.table({"id": ids, **arrays}))

    columns = ", ".join(f"{name} {local}" for name, (_, local, _) in COLUMNS.items())
    sales.execute(f"CREATE FOREIGN TABLE remote (id bigint, {columns}) SERVER sales")
    sales.execute("CREATE TABLE copy (LIKE remote)")
    with sales.cursor().copy("COPY copy FROM STDIN") as copy:
        for row in zip(ids, *data.values(), strict=True):
            copy.write_row(row)
    sales.prepare_threshold = None
    sales.execute("SET TimeZone = 'Asia/Kolkata'; SET DateStyle = 'German'")
    return sales


def run(db, query, table):
    """The rows as PostgreSQL prints them."""
    cursor = ClientCursor(db)
    cursor.execute(f"DEALLOCATE ALL; PREPARE q AS {query.text.format(table)}")
    arguments = f"({', '.join(['%s'] * len(query.parameters))})" if query.parameters else ""
    result = cursor.execute(f"EXECUTE q{arguments}", query.parameters).pgresult
    columns = range(result.nfields)
    rows = [tuple(result.get_value(r, c) for c in columns) for r in range(result.ntuples)]
    return rows if query.is_ordered else Counter(rows)


@pytest.mark.parametrize("ignores_case", [False, True])
def test_random_queries_agree_with_a_local_copy(fabric, tables, ignores_case):
    fabric.sql.script.ignores_case = ignores_case
    for seed in range(QUERIES * ignores_case, QUERIES * (ignores_case + 1)):
        query = Query(seed)
        tables.execute(f"SET plan_cache_mode = force_{'generic' if seed % 2 else 'custom'}_plan")
        found, expected = run(tables, query, "remote"), run(tables, query, "copy")
        assert found == expected, (seed, query.text, query.parameters, fabric.sql.batches[-1])

    # Agreement would prove nothing if everything had been computed locally.
    queries = [batch.rpartition("; ")[2] for batch in fabric.sql.batches]
    least = {"WHERE": 100, "ORDER BY": 40, "TOP (": 15, "GROUP BY": 20, "SUM(": 5, " IN (": 15}
    least |= {"MIN(": 3, "MAX(": 3, "DISTINCT": 5, "LIKE": 5, "varbinary": 20}
    counts = {word: sum(word in query for query in queries) for word in least}
    assert all(counts[word] >= least[word] for word in least), counts


@pytest.mark.parametrize("ignores_case", [False, True])
def test_the_emulator_has_the_quirks_of_tsql(fabric, lakehouse, sales, ignores_case):
    fabric.sql.script.ignores_case = ignores_case
    names = pa.array(["a", "a ", "A", None])
    table = pa.table({"name": names, "n": pa.array([2**31 - 1, 1, 2, 3], pa.int32())})
    write_deltalake(lakehouse.table_folder("t"), table)

    def answer(query):
        sales.execute("DROP FOREIGN TABLE IF EXISTS q")
        create = "CREATE FOREIGN TABLE q (n bigint) SERVER sales OPTIONS (query %s)"
        ClientCursor(sales).execute(create, [query])
        return [n for (n,) in sales.execute("TABLE q")]

    equal = 3 if ignores_case else 2
    assert answer("SELECT COUNT(*) AS n FROM t WHERE name = N'a'") == [equal]
    assert max(answer("SELECT COUNT(*) AS n FROM t GROUP BY name")) == equal
    assert answer("SELECT TOP (1) n FROM t ORDER BY name") == [3]
    with pytest.raises(Exception, match="error 8115"):
        answer("SELECT SUM(n) AS n FROM t")
