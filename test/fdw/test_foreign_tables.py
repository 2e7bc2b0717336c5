"""Foreign tables: types, importing, scans, and what happens when the endpoint fails."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, timedelta
from decimal import Decimal

import psycopg
import pyarrow as pa
import pytest
from deltalake import write_deltalake
from psycopg import errors

from emulator.samples import add_samples
from emulator.tds import SqlError, sql_types
from emulator.tds.replies import Column, Result
from support.cluster import closed_port, lacks_extension, scalar
from support.errors import failure
from support.replay import Replay, create_tds_fdw_server, replay_server, tds_fdw_environment
from support.servers import create_mapping, create_server
from support.type_examples import INT, MOMENT, TYPES
from support.waiting import wait_for


def column(db, query, *parameters):
    return [row[0] for row in db.execute(query, parameters or None)]


@pytest.fixture
def serve(fabric, sales):
    """Makes the foreign table t, whose column v has these values. The endpoint ignores filters."""

    def serve(remote, local, values, db=sales):
        fabric.sql.script.results["[t]"] = Result([Column("v", remote)], [[v] for v in values])
        db.execute("DROP FOREIGN TABLE IF EXISTS t")
        db.execute(f"CREATE FOREIGN TABLE t (v {local}) SERVER sales")

    return serve


@pytest.fixture
def orders(lakehouse, sales):
    """The connection, with 20,000 orders: more than the relay and its socket can hold."""
    ids = range(20_000)
    days = [date(2024, 1, 1) + timedelta(n % 10) for n in ids]
    table = pa.table({"id": ids, "day": days, "note": [f"{n:040}" for n in ids]})
    write_deltalake(lakehouse.table_folder("orders"), table)
    sales.execute("CREATE FOREIGN TABLE orders (id bigint, day date, note text) SERVER sales")
    return sales


class TestTypes:
    def test_every_type_arrives_exactly(self, serve, sales):
        sales.execute("SET TimeZone = 'America/St_Johns'; SET DateStyle = 'SQL, DMY'")
        for remote, local, values in TYPES:
            serve(remote, local, [*values, None])
            found = [value for (value,) in sales.execute("TABLE t", binary=True)]
            assert found == [*values, None], remote.name
            if local == "numeric":
                assert column(sales, "SELECT v::text FROM t")[:-1] == [f"{v:f}" for v in values]

    def test_a_text_that_the_endpoint_may_have_cut_is_reported_once(self, serve, sales):
        heard = []
        sales.add_notice_handler(lambda notice: heard.append((notice.sqlstate, notice.context)))
        for remote, values, count in [
            (sql_types.VARCHAR, ["x" * 7996, None], 0),
            (sql_types.VARCHAR, ["x" * 8000] * 2, 1),
            (sql_types.VARCHAR, ["x" + "😀" * 1999], 1),
            (sql_types.VARCHAR_MAX, ["x" * 8000], 0),
            (sql_types.NVARCHAR, ["東" * 4000], 0),
        ]:
            serve(remote, "text", values)
            heard.clear()
            assert column(sales, "TABLE t") == values
            assert heard == [("01004", 'column "v" of foreign table "t"')] * count

    def test_a_description_longer_than_a_packet(self, fabric, sales):
        kinds = [(sql_types.VARCHAR, "text", "é"), (sql_types.VARBINARY, "bytea", b"\xff")] * 200
        columns = [Column(f"{n:040}", remote) for n, (remote, _, _) in enumerate(kinds)]
        row = tuple(value for _, _, value in kinds)
        fabric.sql.script.results["[t]"] = Result(columns, [row])
        declared = ", ".join(f"c{n} {local}" for n, (_, local, _) in enumerate(kinds))
        sales.execute(f"CREATE FOREIGN TABLE t ({declared}) SERVER sales")
        assert sales.execute("TABLE t").fetchall() == [row]

    def test_other_declared_types_are_cast(self, serve, sales):
        sales.execute("CREATE DOMAIN positive AS int CHECK (VALUE > 0); SET TimeZone = 'Japan'")
        for remote, local, value, expected in [
            (sql_types.datetime2(6), "timestamptz", MOMENT, MOMENT.replace(tzinfo=UTC)),
            (sql_types.datetime2(7), "timestamptz", MOMENT, MOMENT.replace(tzinfo=UTC)),
            (sql_types.datetime2(6), "date", MOMENT, MOMENT.date()),
            (INT, "text", 7, "7"),
            (INT, "positive", 7, 7),
            (sql_types.decimal(9, 3), "numeric(5, 1)", Decimal("1.250"), Decimal("1.3")),
            (sql_types.VARCHAR, "jsonb", '{"a": 1}', {"a": 1}),
            (sql_types.VARCHAR, "varchar(2)", "東京", "東京"),
        ]:
            serve(remote, local, [value, None])
            assert column(sales, "TABLE t") == [expected, None], local

    def test_what_does_not_fit_is_an_error_that_names_the_column(self, serve, sales):
        sales.execute("CREATE DOMAIN required AS int NOT NULL")
        for remote, local, value, sqlstate in [
            (sql_types.VARCHAR, "text", b"a\xffb", "22021"),
            (sql_types.VARCHAR, "text", b"a\0b", "22021"),
            (sql_types.VARCHAR, "varchar(1)", "a ", "22001"),
            (sql_types.integer(8), "integer", 2**31, "22003"),
            (INT, "required", None, "23502"),
            (sql_types.DATE, "text", date.min, "HV004"),
            (sql_types.VARBINARY, "date", b"", "HV004"),
        ]:
            serve(remote, local, [value])
            with pytest.raises(psycopg.Error) as caught:
                sales.execute("TABLE t")
            assert caught.value.sqlstate == sqlstate
            assert 'column "v" of foreign table "t"' in caught.value.diag.context

    def test_a_filter_never_relies_on_a_wrong_type(self, serve, sales):
        for remote, local, value in [
            (INT, "text", "'01'"),
            (sql_types.VARCHAR, "integer", "1"),
            (sql_types.decimal(9, 3), "numeric(5, 1)", "1.3"),
            (sql_types.FLOAT, "real", "0.1"),
            (sql_types.datetime2(6), "date", "'2024-02-29'"),
            (sql_types.datetime2(7), "timestamp", "'2024-02-29'"),
        ]:
            serve(remote, local, [None])
            with pytest.raises(errors.FdwInvalidDataType, match="pushdown"):
                sales.execute(f"SELECT FROM t WHERE v = {value}")
            sales.execute("ALTER FOREIGN TABLE t ALTER v OPTIONS (pushdown 'false')")
            assert column(sales, f"SELECT v FROM t WHERE v = {value}") == []

    def test_a_wrong_type_that_fails_the_whole_batch(self, fabric, serve, sales):
        serve(INT, "text", [1])
        refusal = SqlError(447, "Expression type int is invalid for COLLATE clause.")
        fabric.sql.script.add_fault("query", refusal)
        with pytest.raises(errors.FdwInvalidDataType, match="pushdown"):
            sales.execute("SELECT FROM t WHERE v = '1'")

    def test_a_column_without_pushdown_is_tested_for_null_here(self, lakehouse, sales):
        write_deltalake(lakehouse.table_folder("t"), pa.table({"v": ["", "1"]}))
        sales.execute("""
            CREATE FUNCTION lenient(text) RETURNS int RETURN int4in(textout(nullif($1, '')));
            CREATE CAST (text AS int) WITH FUNCTION lenient AS ASSIGNMENT;
            CREATE FOREIGN TABLE t (v int OPTIONS (pushdown 'false')) SERVER sales""")
        assert column(sales, "SELECT v FROM t WHERE v IS NULL") == [None]
        assert scalar(sales, "SELECT count(v) FROM t") == 1

    def test_a_cached_plan_notices_a_changed_remote_type(self, lakehouse, orders):
        orders.execute("PREPARE q AS SELECT count(*) FROM orders WHERE id = 1")
        assert scalar(orders, "EXECUTE q") == 1
        folder, changed = lakehouse.table_folder("orders"), pa.table({"id": [1.4]})
        write_deltalake(folder, changed, mode="overwrite", schema_mode="overwrite")
        with pytest.raises(errors.FdwInvalidDataType, match="double precision"):
            orders.execute("EXECUTE q")

    def test_a_database_that_is_not_utf8(self, fabric, lakehouse, cluster, db):
        write_deltalake(lakehouse.table_folder("Été"), pa.table({"né": ["é", "e", "東"]}))
        db.execute("CREATE DATABASE foreign_latin TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'")
        with cluster.connect("foreign_latin") as latin:
            latin.execute("CREATE EXTENSION pg_fabric")
            create_server(latin, fabric, lakehouse)
            latin.execute("IMPORT FOREIGN SCHEMA dbo FROM SERVER sales INTO public")
            assert column(latin, """SELECT né FROM "Été" WHERE né = 'é'""") == ["é"]
            with pytest.raises(errors.UntranslatableCharacter):
                latin.execute('TABLE "Été"')
        cluster.drop_database("foreign_latin")


class TestImport:
    @staticmethod
    def imported(db, clause, schema="dbo"):
        db.execute("DROP SCHEMA IF EXISTS lake CASCADE; CREATE SCHEMA lake")
        db.execute(f"IMPORT FOREIGN SCHEMA {schema} {clause} FROM SERVER sales INTO lake")
        query = "SELECT relname FROM pg_class WHERE relnamespace = 'lake'::regnamespace ORDER BY 1"
        return column(db, query)

    def test_limit_to_and_except_take_names_as_people_type_them(self, lakehouse, sales):
        for name in ("FactSales", "Twin", "TWIN"):
            write_deltalake(lakehouse.table_folder(name), pa.table({"id": [1]}))
        assert self.imported(sales, "") == ["FactSales", "TWIN", "Twin"]
        assert self.imported(sales, 'EXCEPT (FactSales, "TWIN", gone)') == ["Twin"]
        assert self.imported(sales, 'LIMIT TO (FactSales, "Twin")') == ["Twin", "factsales"]
        assert scalar(sales, "SELECT id FROM lake.FactSales") == 1
        with pytest.raises(errors.AmbiguousAlias):
            self.imported(sales, "LIMIT TO (twin)")
        with pytest.raises(errors.FdwTableNotFound):
            self.imported(sales, "LIMIT TO (gone)")
        with pytest.raises(errors.FdwSchemaNotFound):
            self.imported(sales, "", "nowhere")

    def test_names_stay_names(self, lakehouse, sales):
        names = ["a]b", "it's", 'say "x"', "x'); DROP TABLE t --", " padded ", "é" * 60]
        table = pa.table({name: [n] for n, name in enumerate(names)} | {"nested": [[1]]})
        write_deltalake(lakehouse.table_folder("1-20 3'", "s' x"), table)
        assert self.imported(sales, "", '"s\' x"') == ["1-20 3'"]
        found = sales.execute('SELECT * FROM lake."1-20 3\'" WHERE "a]b" = 0 ORDER BY " padded "')
        assert found.fetchall() == [tuple(range(len(names)))]

    def test_names_that_postgresql_cannot_take_are_numbered(self, lakehouse, sales):
        long = "a" * 63
        names = ["xmin", "xmin_1", "xmax", f"{long}x", f"{long}y"]
        for n, name in enumerate(names[-2:]):
            write_deltalake(lakehouse.table_folder(name), pa.table({c: [f"{c}{n}"] for c in names}))
        notices = []
        sales.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        assert self.imported(sales, "") == [f"{long[:61]}_1", long]
        found = sales.execute(f"TABLE lake.{long[:61]}_1")
        assert [c.name for c in found.description] == [
            *("xmin_2", "xmin_1", "xmax_1"),
            *(long, f"{long[:61]}_1"),
        ]
        assert found.fetchall() == [tuple(f"{c}1" for c in names)]
        assert any('"xmin"' in notice and '"xmin_2"' in notice for notice in notices)

    def test_deleted_rows_stay_deleted(self, lakehouse, sales):
        add_samples(lakehouse, "Customers")
        self.imported(sales, "")
        assert scalar(sales, 'SELECT count(*) FROM lake."Customers"') == 48_000


class TestScans:
    def test_planning_connects_to_nothing(self, fabric, orders):
        orders.execute("EXPLAIN VERBOSE SELECT day, count(*) FROM orders WHERE id > 5 GROUP BY 1")
        assert fabric.requests() == fabric.sql.logins == []

    def test_a_prepared_statement_is_right_on_its_tenth_run(self, fabric, orders):
        orders.execute("PREPARE q AS SELECT min(id) FROM orders WHERE day = $1")
        orders.execute("SET plan_cache_mode = force_generic_plan")
        for n in range(10):
            assert scalar(orders, f"EXECUTE q('2024-01-{n + 1}')") == n
            assert f"2024-01-{n + 1:02}" in fabric.sql.batches[-1]
        assert len(fabric.sql.logins) == 1

    @pytest.mark.parametrize("length", [3, 2000, 2001])
    def test_an_array_that_only_the_scan_knows_is_sent_if_it_is_short(self, fabric, orders, length):
        orders.execute("SET plan_cache_mode = force_generic_plan")
        for query, expected in [
            ("SELECT count(*) FROM orders WHERE id < 3000 AND id = ANY ($1)", length),
            (
                "SELECT count(*) FROM orders WHERE id < 3000 AND (id <> ALL ($1) OR id = 5)",
                3001 - length,
            ),
            ("SELECT id FROM orders WHERE id < 3000 AND id = ANY ($1) ORDER BY id LIMIT 1", 5),
        ]:
            orders.execute(f"DEALLOCATE ALL; PREPARE q (bigint[]) AS {query}")
            ids = ",".join(map(str, range(5, 5 + length)))
            assert scalar(orders, f"EXECUTE q('{{{ids}}}')") == expected
            assert (" IN (5, 6, 7" in fabric.sql.batches[-1]) == (length <= 2000)

    def test_rescans_share_a_connection(self, fabric, orders):
        query = """SELECT (SELECT id FROM orders WHERE id > n ORDER BY id LIMIT 1),
                          EXISTS (SELECT FROM orders WHERE id < n AND random() < 2 OFFSET 0)
                   FROM generate_series(0, 3) n"""
        assert orders.execute(query).fetchall() == [(n + 1, n > 0) for n in range(4)]
        assert len(fabric.sql.logins) <= 2

    def test_several_scans_are_open_at_once(self, fabric, orders):
        with orders.transaction():
            for name, direction in (("up", "ASC"), ("down", "DESC")):
                orders.execute(f"DECLARE {name} CURSOR FOR TABLE orders ORDER BY id {direction}")
            for n in range(3):
                assert scalar(orders, "FETCH up") == n
                assert scalar(orders, "FETCH down") == 19_999 - n
                assert scalar(orders, "SELECT count(*) FROM orders") == 20_000
            assert orders.execute("MOVE ALL up").rowcount == 19_997
        assert len(fabric.sql.logins) == 3

    def test_foreign_tables_work_inside_larger_queries(self, orders):
        orders.execute("""
            CREATE TABLE copy AS TABLE orders;
            CREATE TABLE parted (LIKE orders) PARTITION BY RANGE (id);
            CREATE TABLE recent PARTITION OF parted DEFAULT;
            CREATE FOREIGN TABLE old PARTITION OF parted FOR VALUES FROM (0) TO (20000)
                SERVER sales OPTIONS (table_name 'orders');
            SET enable_partitionwise_aggregate = on""")
        for query in [
            "SELECT day, count(*) FROM {0} WHERE id < 50 GROUP BY 1 ORDER BY 1 LIMIT 4",
            "SELECT day, max(id) FROM {0} WHERE id < 9 GROUP BY ROLLUP (1) ORDER BY 1, 2",
            "SELECT a.id, b.note FROM {0} a JOIN {0} b USING (id) WHERE a.id < 9 ORDER BY 1",
            "SELECT n, s FROM generate_series(1, 3) n,"
            " LATERAL (SELECT sum(id) + n AS s FROM {0} WHERE id <= n) l ORDER BY 1",
            "SELECT l.* FROM generate_series(1, 3) n LEFT JOIN"
            " LATERAL (SELECT id, n FROM {0} WHERE id < 9 AND id > n) l ON true ORDER BY 1, 2",
            "SELECT DISTINCT day FROM {0} WHERE id < 50 ORDER BY 1 LIMIT 6",
            "SELECT id, generate_series(1, 0 + id::int) FROM {0} ORDER BY id LIMIT 3",
            "SELECT count(*) FROM {0} WHERE current_date < '2000-01-01'",
            "SELECT count(*) FROM {0} WHERE id = ANY (ARRAY(SELECT 1 WHERE false))",
            "SELECT count(*), sum(id), min(day), max(note) FROM {0} WHERE id < 0",
            "SELECT t::text FROM {0} t WHERE id = (SELECT 7) FOR UPDATE",
        ]:
            expected = orders.execute(query.format("copy")).fetchall()
            for table in ("orders", "parted"):
                assert orders.execute(query.format(table)).fetchall() == expected, query

    def test_a_whole_row_skips_dropped_columns(self, orders):
        orders.execute("ALTER FOREIGN TABLE orders DROP day")
        assert scalar(orders, "SELECT o::text FROM orders o WHERE id = 7") == f"(7,{7:040})"

    def test_a_cursor_outlives_a_failed_subtransaction(self, orders):
        with orders.transaction():
            orders.execute("DECLARE c CURSOR FOR SELECT id FROM orders ORDER BY id")
            with pytest.raises(errors.DivisionByZero), orders.transaction():
                orders.execute("FETCH c; SELECT 1 / id FROM orders")
            assert scalar(orders, "FETCH c") == 1
            assert orders.execute("MOVE ALL c").rowcount == 19_998

    def test_analyze_samples_at_the_endpoint(self, fabric, orders):
        orders.execute("SET default_statistics_target = 2; ANALYZE orders")
        assert scalar(orders, "SELECT reltuples FROM pg_class WHERE relname = 'orders'") == 20_000
        statistic = "SELECT {} FROM pg_stats WHERE tablename = 'orders' AND attname = %s"
        assert scalar(orders, statistic.format("n_distinct"), "day") == 10
        bounds = scalar(orders, statistic.format("histogram_bounds::text::int[]"), "id")
        assert 5_000 < bounds[1] < 15_000
        assert "TOP (600)" in fabric.sql.batches[-1]

    def test_a_query_that_cannot_be_nested_is_sent_as_it_is(self, fabric, orders):
        query = "WITH few AS (SELECT day, id FROM orders WHERE id < 900) SELECT * FROM few"
        orders.execute(f"CREATE FOREIGN TABLE few (id int) SERVER sales OPTIONS (query '{query}')")
        assert scalar(orders, "SELECT count(*) FROM few WHERE id > 799") == 100
        orders.execute("SET default_statistics_target = 1; ANALYZE few")
        assert scalar(orders, "SELECT reltuples FROM pg_class WHERE relname = 'few'") == 900
        assert fabric.sql.batches == [query, query]

    def test_a_view_reads_with_its_owners_mapping(self, fabric, orders, connect):
        orders.execute("""CREATE ROLE foreign_reader LOGIN;
                          CREATE VIEW total AS SELECT count(*) FROM orders;
                          GRANT SELECT ON orders, total TO foreign_reader""")
        reader = connect("foreign_reader")
        reader.execute("SET default_transaction_read_only = on")
        assert scalar(reader, "TABLE total") == 20_000
        with pytest.raises(errors.UndefinedObject, match="no user mapping"):
            reader.execute("SELECT count(*) FROM orders")
        create_mapping(orders, fabric, role="foreign_reader", options={"client_secret": "wrong"})
        with pytest.raises(errors.InvalidAuthorizationSpecification):
            reader.execute("SELECT count(*) FROM orders")


class TestFailures:
    @pytest.mark.parametrize("count", [3, 100_000])
    def test_a_failure_after_some_rows_is_never_a_short_result(self, fabric, serve, sales, count):
        serve(INT, "integer", range(count))
        for action, error in [
            (SqlError(8134, "Divide by zero."), errors.FdwError),
            (SqlError(24804, "System update."), errors.ConnectionFailure),
            ("cut", errors.ConnectionFailure),
            ("abort", errors.ConnectionFailure),
        ]:
            fabric.sql.script.add_fault("rows", action)
            with pytest.raises(error):
                sales.execute("TABLE t")
        assert sales.execute("TABLE t").rowcount == count

    def test_a_failure_before_the_first_row_is_retried(self, fabric, orders):
        fabric.sql.script.add_fault("rows", "cut")
        assert scalar(orders, "SELECT count(*) FROM orders WHERE id < 5") == 5
        fabric.sql.cut_connections()
        assert scalar(orders, "SELECT count(*) FROM orders WHERE id < 6") == 6
        fabric.sql.script.add_fault("query", "abort")
        assert scalar(orders, "SELECT count(*) FROM orders WHERE id < 7") == 7
        assert len(fabric.sql.logins) == 4

    def test_only_health_checks_are_pointed_to_the_log(self, fabric, orders):
        def hints():
            statements = [
                "TABLE orders",
                "ANALYZE orders",
                "IMPORT FOREIGN SCHEMA dbo FROM SERVER sales INTO public",
                "SELECT fabric.table_health('orders')",
            ]
            return ["health_source" in failure(orders, each) for each in statements]

        fabric.sql.script.add_fault("query", SqlError(8623, "Out of resources."), times=4)
        assert hints() == [False, False, False, True]
        orders.execute(f"ALTER SERVER sales OPTIONS (SET sql_endpoint '127.0.0.1:{closed_port()}')")
        assert hints() == [False, False, False, True]

    def test_an_expired_token_is_replaced(self, fabric, serve, sales):
        fabric.tenant.token_lifetime = 2
        serve(INT, "integer", [1])
        wait_for(lambda: scalar(sales, "TABLE t") and len(fabric.sql.logins) > 1)
        assert fabric.sql.logins[0].token != fabric.sql.logins[1].token

    @pytest.mark.parametrize("stage", ["query", "rows"])
    def test_a_cancel_reaches_the_endpoint(self, fabric, serve, sales, stage):
        serve(INT, "integer", range(100_000))
        fabric.sql.script.add_fault(stage, "stall")
        with ThreadPoolExecutor() as pool:
            running = pool.submit(sales.execute, "TABLE t")
            assert fabric.sql.script.stalled.wait(30)
            sales.cancel()
            assert isinstance(running.exception(), errors.QueryCanceled)
        # A connection that is closed with rows unread is reset, which can overtake the attention.
        assert fabric.sql.wait_for_connections(0, timeout=30)
        assert fabric.sql.attentions == 1 or stage == "rows"
        assert sales.execute("TABLE t").rowcount == 100_000

    def test_query_timeout_limits_silence_and_not_the_reader(self, fabric, serve, sales):
        serve(sql_types.VARCHAR, "text", ["x" * 8000] * 100)
        sales.execute("ALTER SERVER sales OPTIONS (ADD query_timeout '1s')")
        with sales.transaction():
            sales.execute("DECLARE slow CURSOR FOR TABLE t; FETCH slow")
            time.sleep(1.1)
            assert sales.execute("MOVE ALL slow").rowcount == 99
        fabric.sql.script.add_fault("rows", "stall")
        with pytest.raises(errors.ConnectionFailure, match="query timed out"):
            sales.execute("TABLE t")

    def test_an_aborted_scan_leaves_no_connection(self, fabric, serve, sales):
        serve(INT, "integer", range(100_000))
        sales.execute("""DO $$ BEGIN FOR n IN 1..2 LOOP
                             BEGIN PERFORM 1 / v FROM t; EXCEPTION WHEN division_by_zero THEN END;
                         END LOOP; END $$""")
        threads = "SELECT count(*) FROM pg_ls_dir('/proc/self/task')"
        assert (len(fabric.sql.logins), scalar(sales, threads)) == (2, 1)


@pytest.mark.skipif(lacks_extension("tds_fdw"), reason="this PostgreSQL has no tds_fdw")
def test_other_wrappers_work_in_the_same_backend(fabric, lakehouse, make_cluster):
    cluster = make_cluster(environment=tds_fdw_environment())
    cluster.create_database("together")
    replay = Replay([Column("v", INT)], [[n] for n in range(1000)], repeats=100)
    with replay_server(fabric, {"t": replay}) as port, cluster.connect("together") as db:
        create_server(db, fabric, lakehouse, options={"sql_endpoint": f"localhost:{port}"})
        create_tds_fdw_server(db, port)
        db.execute(f"""
            CREATE EXTENSION postgres_fdw;
            CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw
                OPTIONS (host '{cluster.folder}', dbname 'together');
            CREATE USER MAPPING FOR CURRENT_USER SERVER here;
            CREATE TABLE plain AS SELECT n % 1000 AS v FROM generate_series(0, 99999) n;
            CREATE FOREIGN TABLE t (v int) SERVER sales;
            CREATE FOREIGN TABLE by_tds (v int) SERVER peer
                OPTIONS (schema_name 'dbo', table_name 't');
            CREATE FOREIGN TABLE by_libpq (v int) SERVER here OPTIONS (table_name 'plain')""")
        tables = ["t", "by_tds", "by_libpq"]
        for first in range(3):
            with db.transaction():
                order = tables[first:] + tables[:first]
                for table in order:
                    db.execute(f"DECLARE {table} CURSOR FOR TABLE {table}")
                for _ in range(2):
                    for table in order:
                        assert sum(column(db, f"FETCH 50000 {table}")) == 50 * sum(range(1000))
