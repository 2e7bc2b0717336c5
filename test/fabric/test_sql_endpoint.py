"""fabric.table_health over the SQL endpoint: results, logins, reuse, failures and cancelling."""

import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from psycopg import errors

from emulator import tokens
from emulator.health_procedure import DataFile
from emulator.tds import SqlError, replies
from emulator.tds.session import NODE_NAME
from emulator.tds.sql_types import integer
from support.cluster import rows, scalar
from support.delta_logs import write_commit
from support.endpoint import connect_proxy
from support.servers import create_server
from support.waiting import wait_for

PROCEDURE = "sp_get_table_health_metrics"
LOGIN_STAGES = ["gateway_prelogin", "gateway_tls", "gateway_login"]
LOGIN_STAGES += ["prelogin", "tls", "login", "token"]
NO_SECRET = {"tenant_id": None, "client_id": None, "client_secret": None}


@pytest.fixture(autouse=True)
def orders(lakehouse):
    write_commit(lakehouse.table_folder("Orders"), [DataFile(2000, 50, 5)] * 3)


def health(db, name="dbo.Orders"):
    [row] = rows(db, "SELECT * FROM fabric.table_health(%s)", name)
    del row["checked_at"]
    return row


def works(db, name="dbo.Orders"):
    row = health(db, name)
    return (row["source"], row["file_count"]) == ("sql_endpoint", 3)


def set_option(db, name, value):
    db.execute(f"ALTER SERVER sales OPTIONS (ADD {name} '{value}')")


def packet(body, kind=4, status=1):
    return struct.pack(">BBHHBx", kind, status, 8 + len(body), 0, 1) + body


@pytest.fixture
def fails(fabric, cluster):
    """Checks that table_health fails with the given words, a hint, and no secret."""

    def fails(db, sqlstate, *words, name="dbo.Orders"):
        with pytest.raises(psycopg.Error) as caught:
            health(db, name)
        error = caught.value.diag
        text = f"{error.message_primary}\n{error.message_detail}\n{error.message_hint}"
        assert error.sqlstate == sqlstate, text
        assert error.message_hint
        assert [word for word in words if word not in text] == [], text
        secrets = [login.token[-40:] for login in fabric.sql.logins if login.token]
        for secret in [fabric.tenant.principal.client_secret, *secrets]:
            assert secret not in text
        assert not any(secret in cluster.log() for secret in secrets)

    return fails


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


class TestResults:
    def test_every_column_lands_in_its_place_in_any_order_and_width(self, fabric, lakehouse, sales):
        names = list(fabric.sql.engine.current_tables(lakehouse)["dbo", "Orders"])
        for seed, (width, base) in enumerate([(1, 100), (2, 1000), (4, 10**9), (8, 2**62)]):
            values = [base + number for number in range(34)]
            fabric.sql.script.shuffle_seed = seed
            fabric.sql.script.integer_width = width
            fabric.sql.script.health_values = {
                **dict(zip(names, [4, "Très vieux ⌛", *values], strict=True)),
                "FileSizeOfTheFuture": "a new column",
            }
            assert list(health(sales).values())[1:] == [
                *("sql_endpoint", 4, "Très vieux ⌛", *values[:7]),
                *(values[7:16], values[16:25], values[25:]),
            ]

    def test_what_is_not_known_is_null(self, fabric, sales):
        fabric.sql.script.health_values = {"FileSizeInBytes": -5, "FileSize[0]": None}
        fabric.sql.script.omitted_columns = ("DeletedRowCount",)
        row = health(sales)
        assert row["checkpoint_version"] is row["file_size_bytes"] is None
        assert row["deleted_row_count"] is None
        assert (row["file_size_histogram"] or [None])[0] is None

    def test_a_result_without_a_verdict_is_an_error(self, fabric, sales, fails):
        fabric.sql.script.health_values = {"PotentialAnomalyType": None}
        fails(sales, "HV004", "no PotentialAnomalyType")
        fabric.sql.script.health_values = {"FileCount": "many"}
        fails(sales, "HV004", '"FileCount" is not an integer')

    def test_names_stay_names(self, lakehouse, sales):
        names = ["two words", "Ventes été", "注文🧾", "it's", 'say "x"', "a]b[c]", "]", "`t`"]
        names += ["a.b", "x'; DROP TABLE t --", "a\\\nb", "a\\\r\nb", "100%", "orders", "n" * 128]
        for count, name in enumerate(names):
            write_commit(lakehouse.table_folder(name, "s' ]é"), [DataFile(1, 1)] * count)
        write_commit(lakehouse.table_folder("Orders", "s' ]é"), [DataFile(1, 1)] * 99)
        for count, name in enumerate(names):
            row = health(sales, '"s\' ]é"."{}"'.format(name.replace('"', '""')))
            assert (row["source"], row["file_count"]) == ("sql_endpoint", count), name

    def test_a_database_that_is_not_utf8(self, fabric, lakehouse, cluster, db):
        for name in ("Été", "注文"):
            lakehouse.table_folder(name).symlink_to(lakehouse.table_folder("Orders"))
        db.execute("CREATE DATABASE endpoint_latin TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'")
        with cluster.connect("endpoint_latin") as latin:
            latin.execute("CREATE EXTENSION pg_fabric")
            create_server(latin, fabric, lakehouse)
            assert works(latin, "dbo.Été")
        cluster.drop_database("endpoint_latin")

    def test_a_reply_of_several_parts(self, fabric, sales):
        def result(code):
            return replies.result_set(
                [replies.Column("PotentialAnomalyType", integer(4))], [[code]]
            )

        more = replies.done(replies.Done.MORE | replies.Done.COUNT, 1)
        reply = more + result(3) + more + result(0) + replies.done()
        fabric.sql.script.add_fault("query", packet(reply), matching=PROCEDURE)
        assert health(sales)["anomaly_type"] == 3

    def test_a_failed_end_is_seen_across_two_packets(self, fabric, sales):
        rows = replies.result_set([replies.Column("PotentialAnomalyType", integer(4))], [[4]])
        end = replies.done(replies.Done.ERROR)
        reply = packet(rows + end[:2], status=0) + packet(end[2:])
        fabric.sql.script.add_fault("query", reply, matching=PROCEDURE)
        assert health(sales)["anomaly_type"] != 4
        assert len(fabric.sql.logins) == 2

    def test_a_reply_that_was_not_asked_for_is_never_an_answer(self, fabric, sales):
        stray = replies.result_set([replies.Column("PotentialAnomalyType", integer(4))], [[0]])
        fabric.sql.script.add_fault("query", packet(stray + replies.done()) * 2, matching=PROCEDURE)
        assert works(sales)
        assert works(sales)

    def test_a_name_that_the_procedure_would_cut_is_refused(self, lakehouse, sales, fails):
        write_commit(lakehouse.table_folder("t" * 128, "s" * 128), [])
        fails(sales, "42622", "too long", "delta_log", name=f"{'s' * 128}.{'t' * 128}")

    def test_a_list_of_tables_larger_than_the_relays_buffer(self, lakehouse, sales):
        names = [f"{number:0120}" for number in range(1200)]
        for name in names:
            lakehouse.table_folder(name).symlink_to(lakehouse.table_folder("Orders"))
        assert works(sales, names[0])
        assert works(sales, names[-1])

    def test_a_missing_table(self, fabric, lakehouse, sales, fails):
        fails(sales, "42P01", "dbo.Nothing", "does not exist", name="dbo.Nothing")
        lakehouse.table_folder("Orders").rename(lakehouse.table_folder("Renamed"))
        fails(sales, "42P01", "Orders", "Cannot find the object", "delta_log")
        assert works(sales, "dbo.Renamed")
        assert len(fabric.sql.logins) == 1

    def test_the_log_answers_for_a_missing_procedure(self, fabric, sales):
        old = SqlError(15871, f"'{PROCEDURE}' is not available in this version of SQL Server.")
        fabric.sql.script.add_fault("query", old, matching=PROCEDURE)
        assert health(sales)["source"] == "delta_log"
        fabric.sql.script.has_health_procedure = False
        assert health(sales)["source"] == "delta_log"

    def test_an_error_before_or_after_the_rows_is_an_error(self, fabric, sales, fails):
        fabric.sql.script.add_fault("rows", SqlError(8115, "Overflow."), matching="sys.tables")
        fails(sales, "HV000", "could not list the tables", "error 8115: Overflow.")
        fabric.sql.script.add_fault("rows", SqlError(8115, "Overflow."), matching=PROCEDURE)
        fails(sales, "HV000", "could not check the health", "error 8115: Overflow.")
        fabric.sql.script.add_fault("query", SqlError(229, "Denied."), matching=PROCEDURE)
        fails(sales, "42501", "Denied.", "VIEW DEFINITION")
        assert works(sales)
        assert len(fabric.sql.logins) == 1


class TestLogin:
    def test_refused_tokens(self, fabric, lakehouse, db, fails):
        for name, token, reason in [
            ("wrong", fabric.tenant.issue(tokens.FABRIC), "udience"),
            ("old", fabric.tenant.issue(tokens.SQL, lifetime=-1), "expired"),
            ("foreign", tokens.Tenant().issue(tokens.SQL), "invalid token"),
        ]:
            create_server(db, fabric, lakehouse, name, mapping=NO_SECRET | {"access_token": token})
            fails(db, "28000", reason, "access_token", name=f"{name}.dbo.Orders")

    def test_a_refused_token_is_not_offered_again(self, fabric, sales, fails):
        fabric.sql.script.add_fault("token", SqlError(18456, "Login failed.", 14))
        fails(sales, "28000", "login was refused", "error 18456", "workspace")
        assert works(sales)
        refused, accepted = fabric.sql.logins
        assert refused.token != accepted.token

    def test_a_token_of_several_packets_and_a_wrong_database(self, fabric, lakehouse, db, fails):
        token = fabric.tenant.issue(tokens.SQL, tokens.Principal(fabric.tenant.id, "x" * 9000))
        mapping = NO_SECRET | {"access_token": token}
        create_server(db, fabric, lakehouse, "long", mapping=mapping)
        assert works(db, "long.dbo.Orders")
        create_server(db, fabric, lakehouse, "lost", {"lakehouse": "Gone"}, mapping)
        fails(db, "28000", "could not open the lakehouse", "not found", name="lost.dbo.Orders")

    @pytest.mark.parametrize("hop", ["gateway", "node"])
    def test_no_token_goes_to_a_host_that_is_not_proved(self, fabric, sales, fails, tmp_path, hop):
        port = fabric.sql.port if hop == "gateway" else fabric.sql.node_port
        for context, reason in [
            (type(fabric.certificates)(tmp_path).server_context(), "unable to get local issuer"),
            (fabric.certificates.server_context("other.example"), "hostname mismatch"),
        ]:
            setattr(fabric.sql.script, f"{hop}_tls", context)
            fails(
                sales, "08004", f"certificate of SQL endpoint localhost:{port}", reason, "ca_file"
            )
        assert fabric.sql.logins == []

    def test_an_address_must_be_in_the_certificate(self, fabric, lakehouse, db, fails):
        create_server(
            db, fabric, lakehouse, options={"sql_endpoint": f"127.0.0.1:{fabric.sql.port}"}
        )
        fabric.sql.script.gateway_tls = fabric.certificates.server_context("other.example")
        fails(db, "08004", "IP address mismatch")
        fabric.sql.script.gateway_tls = None
        assert works(db)

    def test_a_ca_file_that_is_missing_or_not_given(self, fabric, lakehouse, db, fails):
        mapping = NO_SECRET | {"access_token": fabric.tenant.issue(tokens.SQL)}
        create_server(db, fabric, lakehouse, "roots", {"ca_file": None}, mapping)
        fails(db, "08004", "unable to get local issuer", name="roots.dbo.Orders")
        create_server(db, fabric, lakehouse, "typo", {"ca_file": "/nonexistent.pem"}, mapping)
        fails(db, "08004", "/nonexistent.pem", "No such file", name="typo.dbo.Orders")

    def test_an_unreachable_gateway_or_node(self, fabric, lakehouse, sales, fails, closed_port):
        words = (f"could not connect to SQL endpoint localhost:{closed_port}", "proxy")
        fabric.sql.script.route = (NODE_NAME, closed_port)
        fails(sales, "08001", *words)
        sales.execute(f"ALTER SERVER sales OPTIONS (SET sql_endpoint 'localhost:{closed_port}')")
        fails(sales, "08001", *words)

    def test_redirects(self, fabric, sales, fails, closed_port):
        fabric.sql.script.route = (NODE_NAME, fabric.sql.port)
        fails(sales, "08P01", "redirected the login more than 5 times")
        for name in ("", "\\instance", "user@localhost", "localhost/path", "localhost:0"):
            fabric.sql.script.route = (name, fabric.sql.node_port)
            fails(sales, "08P01", "not valid TDS")
        fabric.sql.script.route = (f"{NODE_NAME}:{fabric.sql.node_port}", closed_port)
        assert works(sales)

    def test_a_peer_that_is_not_fabric(self, fabric, sales, fails):
        for stage, answer, reason in [
            ("gateway_prelogin", b"HTTP/1.1 400 Bad Request\r\n\r\n", "not valid TDS"),
            ("prelogin", packet(b"\x01\xff\xff\x00\x01\xff"), "not valid TDS"),
            ("prelogin", packet(bytes(4000), status=0) * 20, "not valid TDS"),
            ("tls", packet(b"not a handshake", kind=0x12), "TLS handshake failed"),
            ("login", packet(b"\xad\xff\xff"), "not valid TDS"),
            ("token", packet(replies.done()), "not valid TDS"),
        ]:
            fabric.sql.script.add_fault(stage, answer)
            fails(sales, "08P01", reason)
        for encryption in (b"\x00", b"\x02"):
            fabric.sql.script.encryption = encryption
            fails(sales, "08P01", "does not offer encryption")

    def test_both_hops_go_through_the_proxy(self, fabric, sales):
        ports = []
        with connect_proxy(ports) as url:
            set_option(sales, "proxy", url)
            assert works(sales)
        assert ports[-2:] == [fabric.sql.port, fabric.sql.node_port]

    @pytest.mark.parametrize("preload", [False, True])
    def test_the_hosts_freetds_settings_are_ignored(self, fabric, lakehouse, make_cluster, preload):
        with socket.create_server(("127.0.0.1", 0)) as trap:
            port = trap.getsockname()[1]
            cluster = make_cluster(preload=preload)
            settings, dump = cluster.folder / "freetds.conf", cluster.folder / "dump"
            section = f"host = 127.0.0.1\nport = {port}\nencryption = require\ntds version = 5.0\n"
            section += f"client charset = ISO-8859-1\ntext size = 1\ndump file = {dump}\n"
            settings.write_text(f"[global]\n{section}[pg_fabric]\n{section}")
            cluster.environment |= {"FREETDSCONF": str(settings), "TDSDUMP": str(dump)}
            cluster.environment |= {"TDSHOST": "127.0.0.1", "TDSPORT": str(port), "TDSVER": "4.2"}
            cluster.environment |= {"TDSDUMPCONFIG": str(dump)}
            cluster.restart()
            cluster.create_database("hostile")
            with cluster.connect("hostile") as db:
                create_server(db, fabric, lakehouse)
                fabric.sql.script.health_values = {"PotentialAnomalyDescription": "健康"}
                assert health(db)["anomaly"] == "健康"
                db.execute("CREATE TABLE seen (variable text)")
                db.execute("COPY seen FROM PROGRAM 'env | grep -E ^\\(FREE\\)?TDS'")
                assert db.execute("TABLE seen").fetchall() == [(f"FREETDSCONF={settings}",)]
            assert not dump.exists()
            trap.setblocking(False)
            with pytest.raises(BlockingIOError):
                trap.accept()
            for name in ("TDSHOST", "TDSPORT", "TDSVER", "TDSDUMP", "TDSDUMPCONFIG"):
                assert f"has unset the environment variable {name}\n" in cluster.log()


class TestReuse:
    def test_a_repeated_check_is_one_batch_and_nothing_else(self, fabric, sales):
        assert works(sales)
        fabric.reset()
        with sales.transaction(force_rollback=True):
            assert works(sales)
        assert works(sales)
        assert fabric.sql.batches == [f"EXEC sys.{PROCEDURE} N'[dbo].[Orders]'"] * 2
        assert (fabric.sql.logins, fabric.requests()) == ([], [])

    def test_the_connection_is_renewed_before_its_token_expires(self, fabric, sales):
        fabric.tenant.token_lifetime = 3
        wait_for(lambda: works(sales) and len(fabric.sql.logins) == 2, "a second login", 5)
        first, second = fabric.sql.logins
        assert first.token != second.token
        assert fabric.tenant.check(first.token, tokens.SQL)

    def test_changed_options_close_the_connection(self, fabric, sales):
        assert works(sales)
        set_option(sales, "query_timeout", "1min")
        assert works(sales)
        assert len(fabric.sql.logins) == 2
        assert fabric.sql.wait_for_connections(1)

    def test_a_dead_connection_is_replaced_without_a_pause(self, fabric, sales, fails):
        set_option(sales, "retry_timeout", "1ms")
        assert works(sales)
        fabric.sql.cut_connections()
        assert works(sales)
        for stage, action in [("query", "cut"), ("rows", "cut"), ("query", packet(b"\x01\x02"))]:
            fabric.sql.script.add_fault(stage, action)
            assert works(sales)
        assert len(fabric.sql.logins) == 5

        fabric.sql.script.add_fault("rows", "cut", times=2)
        fails(sales, "08006", "lost the connection")
        assert len(fabric.sql.logins) == 6

    def test_transient_errors_are_retried_a_few_times(self, fabric, sales, fails):
        update = SqlError(18456, "Couldn't complete the operation due to a system update.", 14)
        fabric.sql.script.add_fault("gateway_login", update)
        fabric.sql.script.add_fault("query", SqlError(24804, "Updating."), matching=PROCEDURE)
        assert works(sales)

        fabric.sql.batches.clear()
        fabric.sql.script.add_fault("query", SqlError(40501, "The service is busy."), times=99)
        fails(sales, "53000", "too many requests", "The service is busy.")
        assert len(fabric.sql.batches) == 4

    def test_a_backend_keeps_few_connections_and_none_when_it_ends(self, fabric, lakehouse, db):
        for number in range(10):
            create_server(db, fabric, lakehouse, f"s{number}")
            assert works(db, f"s{number}.dbo.Orders")
            assert works(db, "s0.dbo.Orders")
        assert len(fabric.sql.logins) == 10
        assert fabric.sql.wait_for_connections(8)
        db.close()
        assert fabric.sql.wait_for_connections(0)

    def test_failures_leak_no_descriptor_or_thread(self, fabric, sales, fails):
        def holdings():
            assert works(sales)
            listing = "SELECT count(*) FROM pg_ls_dir(%s)"
            return [scalar(sales, listing, f"/proc/self/{kind}") for kind in ("fd", "task")]

        set_option(sales, "retry_timeout", "1ms")
        holdings()  # Reading the catalogs for the first time opens files too.
        before = holdings()
        for stage in [*LOGIN_STAGES, "query", "rows"] * 3:
            fabric.sql.cut_connections()
            fabric.sql.script.add_fault(stage, "cut")
            fails(sales, "08006", "lost the connection")
            assert works(sales)

        # The backend may close idle files meanwhile. A leak at any stage would add three.
        descriptors, threads = holdings()
        assert (descriptors <= before[0], threads) == (True, before[1])


class TestWaiting:
    @pytest.fixture
    def stall(self, fabric, sales):
        """Starts a check that will hang at a stage, and returns its future once it does."""

        def stall(stage):
            if stage in LOGIN_STAGES:
                fabric.sql.cut_connections()
            fabric.sql.script.stalled.clear()
            fabric.sql.script.add_fault(stage, "stall")
            future = executor.submit(health, sales)
            assert fabric.sql.script.stalled.wait(10)
            return future

        assert works(sales)
        with ThreadPoolExecutor() as executor:
            yield stall
            fabric.sql.cut_connections()

    def test_ctrl_c_ends_any_wait(self, fabric, sales, stall):
        for stage in [*LOGIN_STAGES, "query", "rows"]:
            future = stall(stage)
            sales.cancel_safe()
            assert isinstance(future.exception(timeout=1), errors.QueryCanceled), stage
            assert works(sales)
        wait_for(lambda: fabric.sql.attentions == 2, "both cancels to reach the server", 5)

    def test_statement_timeout_ends_any_wait(self, sales, stall):
        for stage in [*LOGIN_STAGES, "query", "rows"]:
            sales.execute("SET statement_timeout = 300")
            assert isinstance(stall(stage).exception(timeout=1.3), errors.QueryCanceled), stage
            sales.execute("RESET statement_timeout")
            assert works(sales)

    def test_a_server_that_never_answers_the_attention(self, fabric, sales, stall):
        fabric.sql.script.add_fault("attention", "stall")
        future = stall("query")
        sales.cancel_safe()
        assert isinstance(future.exception(timeout=1), errors.QueryCanceled)
        wait_for(lambda: fabric.sql.attentions == 1, "the cancel to reach the server", 5)
        assert works(sales)

    def test_a_wait_inside_freetds_ends_too(self, fabric, sales, fails):
        # More rows than the relay holds back, and then silence.
        body = replies.result_set(
            [replies.Column("PotentialAnomalyType", integer(4))], [[0]] * 30_000
        )
        start = b"".join(packet(body[i : i + 4000], status=0) for i in range(0, len(body), 4000))
        fabric.sql.script.add_fault("query", start, times=2, matching=PROCEDURE)
        set_option(sales, "query_timeout", "500ms")
        fails(sales, "08006", "query timed out", "query_timeout")

        sales.execute("SET statement_timeout = 200")
        started = time.monotonic()
        with pytest.raises(errors.QueryCanceled):
            health(sales)
        assert time.monotonic() - started < 1.2
        sales.execute("RESET statement_timeout")
        assert works(sales)

    def test_the_servers_own_time_limits(self, fabric, sales, fails):
        set_option(sales, "connect_timeout", "500ms")
        set_option(sales, "query_timeout", "300ms")
        fabric.sql.script.add_fault("login", "stall")
        fails(sales, "08001", "login timed out", "500 ms", "connect_timeout")
        fabric.sql.script.add_fault("query", "stall")
        fails(sales, "08006", "query timed out", "300 ms", "query_timeout")
        assert works(sales)

    @pytest.mark.parametrize("stage", ["tls", "rows"])
    def test_a_waiting_backend_holds_nobody_up_and_can_be_ended(
        self, fabric, cluster, sales, connect, stall, stage
    ):
        pid, other = sales.info.backend_pid, connect()
        other.execute("CREATE DATABASE bystander")
        future = stall(stage)
        other.execute("SET statement_timeout = '10s'")
        other.execute("DROP DATABASE bystander")  # This waits for a word from every backend.

        other.execute("SELECT pg_terminate_backend(%s)", [pid])
        assert isinstance(future.exception(timeout=1), errors.AdminShutdown)
        wait_for(lambda: not Path(f"/proc/{pid}").exists(), "the backend to exit", 5)
        assert fabric.sql.wait_for_connections(0)
