"""The emulator's Livy, on real Spark."""

import json

import pytest

from support.rest_client import RestClient
from support.waiting import wait_for


@pytest.fixture
def client(fabric, lakehouse):
    return RestClient(fabric, lakehouse)


def test_a_session_follows_the_specification(fabric, lakehouse, openapi):
    client = RestClient(fabric, lakehouse, openapi)
    session = client.open_session()

    assert client.run(session, "print(1)\n1 + 1")["data"] == {"text/plain": "1\n2"}
    assert client.run(session, "1 / 0")["ename"] == "ZeroDivisionError"
    assert client.get(f"{session}/statements")["total_statements"] == 2
    assert client.call("POST", f"{session}/reset-timeout").status_code == 204
    assert client.get(client.sessions_path)["items"][0]["livyState"] == "idle"
    assert client.call("DELETE", session).status_code == 200
    assert client.call("GET", session).status_code == 404
    assert fabric.livy.live_sessions() == []


def test_sql_keeps_a_thousand_rows(client):
    output = client.run(client.open_session(), "SELECT id FROM range(1500)", "sql")
    result = output["data"]["application/json"]

    assert result["schema"]["fields"][0]["type"] == "long"
    assert result["data"] == [[number] for number in range(1000)]


def test_a_failed_statement_is_available_with_sparks_message(client, lakehouse):
    output = client.run(client.open_session(), f"OPTIMIZE {lakehouse.spark_name('none')}", "sql")

    assert output["status"] == "error"
    assert "[DELTA_" in output["evalue"]


def test_sessions_share_no_variables_or_settings(client):
    first, second = client.open_session(), client.open_session()
    client.run(first, "x = 1; spark.sql('SET my.setting = on')")
    probe = "print('x' in globals(), spark.conf.get('my.setting', 'off'))"

    assert client.run(first, probe)["data"]["text/plain"] == "True on"
    assert client.run(second, probe)["data"]["text/plain"] == "False off"


def test_onelake_uris_work_in_spark_whatever_the_name(client, fabric, lakehouse):
    name = 'Año\'s "100%" #1 [a] `b` %20'
    table, uri = lakehouse.spark_name(name), lakehouse.table_uri(name)
    fabric.spark.sql(f"CREATE TABLE {table} USING delta AS SELECT id FROM range(0, 30, 1, 3)")
    code = f"""
import json
table = {table!r}
spark.sql(f"OPTIMIZE {{table}} VORDER")
spark._jvm.org.apache.spark.sql.delta.DeltaLog.forTable(spark._jsparkSession, {uri!r}).checkpoint()
spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")
print(json.dumps(spark.sql(f"VACUUM {{table}} RETAIN 0 HOURS DRY RUN").collect()))
"""
    output = client.run(client.open_session(), code)
    assert output["status"] == "ok", output["evalue"]
    removable = {path for (path,) in json.loads(output["data"]["text/plain"])}

    folder = lakehouse.table_folder(name)
    assert len(removable) == 3
    assert removable < {f"{uri}/{file.name}" for file in folder.glob("*.parquet")}
    assert (folder / f"_delta_log/{1:020}.checkpoint.parquet").exists()
    assert fabric.livy.sessions[0].queries[0] == f"OPTIMIZE {table} VORDER"


@pytest.mark.parametrize("ending", ["cancel", "delete"])
def test_spark_jobs_are_really_cancelled(client, fabric, ending):
    jobs = fabric.spark.sparkContext.statusTracker()
    session = client.open_session()
    statement = client.submit(session, f"SELECT max(hash(id)) FROM range({10**15})", "sql")
    wait_for(jobs.getActiveJobsIds)

    if ending == "cancel":
        client.call("POST", f"{statement}/cancel")
        wait_for(lambda: client.get(statement)["state"] == "cancelled")
        assert client.run(session, "spark.range(3).count()")["data"]["text/plain"] == "3"
    else:
        client.call("DELETE", session)
    wait_for(lambda: not jobs.getActiveJobsIds())


def test_a_session_can_fail_to_start(client, fabric):
    fabric.livy.script.start_error = "TooManyRequestsForCapacity"
    session = client.open_session()
    described = client.get(session)
    refused = client.call("POST", f"{session}/statements", json={"code": "1", "kind": "pyspark"})

    assert described["state"] == "dead"
    assert described["fabricSessionStateInfo"]["errorMessage"] == "TooManyRequestsForCapacity"
    assert refused.status_code == 400
