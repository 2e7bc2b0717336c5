"""The emulator's REST host: the specification, refusals and scripted faults."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from jsonschema import ValidationError

from emulator import tokens
from emulator.faults import Fault
from support.rest_client import RestClient
from support.waiting import wait_for


@pytest.fixture
def client(fabric, lakehouse):
    return RestClient(fabric, lakehouse)


@pytest.fixture
def checked(fabric, lakehouse, openapi):
    return RestClient(fabric, lakehouse, openapi)


def test_discovery_follows_the_specification(checked, lakehouse):
    workspace = checked.workspace_path
    plain = lakehouse.workspace.add_lakehouse("Plain", has_schemas=False)
    plain.table_folder("t").mkdir()
    lakehouse.add_shortcut("Tables/dbo/link", plain, "Tables/t")

    assert lakehouse.workspace.id in [each["id"] for each in checked.get("/v1/workspaces")["value"]]
    assert checked.get(workspace)["displayName"] == "Analytics"
    assert checked.get(f"{workspace}/spark/settings")["job"]["sessionTimeoutInMinutes"] == 20
    listed = checked.get(f"{workspace}/lakehouses")["value"]
    assert [each["properties"].get("defaultSchema") for each in listed] == ["dbo", None]
    assert checked.get(checked.lakehouse_path) == listed[0]
    assert checked.get(f"{workspace}/lakehouses/{plain.id}/tables")["data"][0]["name"] == "t"
    assert checked.call("GET", f"{checked.lakehouse_path}/tables").status_code == 400
    assert checked.get(f"{workspace}/items/{lakehouse.id}/shortcuts")["value"][0]["name"] == "link"


def test_refresh_answers_at_once_or_as_an_operation(checked, fabric, lakehouse, openapi):
    lakehouse.table_folder("t").mkdir()
    refresh = f"{checked.workspace_path}/sqlEndpoints/{lakehouse.sql_endpoint_id}/refreshMetadata"
    answer = checked.call("POST", refresh, json={"timeout": {"value": 5, "timeUnit": "Minutes"}})
    assert answer.json()["value"][0]["tableName"] == "dbo.t"
    openapi.check_request(fabric.requests("POST")[0])

    fabric.operations.running_polls = 1
    answer = checked.call("POST", refresh)
    operation = f"/v1/operations/{answer.headers['x-ms-operation-id']}"
    assert answer.status_code == 202
    assert [checked.get(operation)["status"] for _ in range(2)] == ["Running", "Succeeded"]
    assert checked.get(f"{operation}/result")["value"][0]["tableName"] == "dbo.t"


def test_the_specification_can_be_violated(openapi, client, fabric):
    with pytest.raises(ValidationError, match="displayName"):
        openapi.check_response(
            "GET", "/v1/workspaces", 200, b'{"value": [{"id": "1", "description": ""}]}'
        )
    client.call("POST", client.sessions_path, json={"name": 1})
    with pytest.raises(ValidationError, match="not of type 'string'"):
        openapi.check_request(fabric.requests("POST")[0])


def test_paging_needs_an_encoded_token(client, fabric, lakehouse):
    lakehouse.workspace.add_lakehouse("Second")
    fabric.api.page_size = 1
    path = f"{client.workspace_path}/lakehouses"
    token = client.get(path)["continuationToken"]
    last = client.call("GET", path, params={"continuationToken": token}).json()

    assert [each["displayName"] for each in last.pop("value")] == ["Second"]
    assert last == {}
    assert client.call("GET", f"{path}?continuationToken={token}").status_code == 400


def test_audiences_and_expiry(client, fabric):
    def code(path, token):
        return client.call("GET", path, token).json().get("errorCode")

    issue = fabric.tenant.issue
    assert code(client.lakehouse_path, issue(tokens.FABRIC)) is None
    assert code(client.lakehouse_path, issue(tokens.STORAGE)) == "InvalidToken"
    assert code(client.lakehouse_path, tokens.Tenant().issue(tokens.FABRIC)) == "InvalidToken"
    assert code(client.lakehouse_path, issue(tokens.FABRIC, lifetime=-1)) == "TokenExpired"
    assert code(client.sessions_path, issue(tokens.POWER_BI)) is None
    assert code(client.sessions_path, issue(tokens.FABRIC)) == "InvalidToken"


@pytest.mark.parametrize(
    ("body", "media_type", "status"),
    [
        (b'{"name": "a"', "application/json", 400),
        (b'{"name": "\xe9"}', "application/json", 400),
        (b"[]", "application/json", 400),
        (b'{"kind": "sql"}', "application/json", 400),
        (b"{}", "application/x-www-form-urlencoded", 415),
    ],
)
def test_malformed_bodies_are_refused(client, fabric, body, media_type, status):
    answer = client.call(
        "POST", client.sessions_path, data=body, headers={"Content-Type": media_type}
    )

    assert answer.status_code == status
    assert fabric.livy.sessions == []


def test_scripted_answers_come_in_their_turn(client, fabric):
    fabric.inject(
        Fault("GET", "/lakehouses/", skip=1, times=2, status=429, headers={"Retry-After": "3"})
    )
    answers = [client.call("GET", client.lakehouse_path) for _ in range(4)]

    assert [request.status for request in fabric.requests()] == [200, 429, 429, 200]
    assert answers[1].headers["Retry-After"] == "3"


@pytest.mark.parametrize(("fault", "sessions"), [("drop", 0), ("lose_answer", 1), ("cut", 1)])
def test_broken_connections(client, fabric, fault, sessions):
    fabric.livy.script.hold_start = True
    fabric.inject(Fault("POST", "/sessions$", **{fault: True}))

    with pytest.raises(requests.RequestException):
        client.call("POST", client.sessions_path, json={})
    assert len(fabric.livy.sessions) == sessions


def test_a_hung_request_goes_on_when_released(client, fabric):
    fault = fabric.inject(Fault("GET", "/lakehouses/", hang=True))
    with ThreadPoolExecutor() as pool:
        hung = pool.submit(client.get, client.lakehouse_path)
        wait_for(lambda: fault.hits)
        assert client.get(client.workspace_path)["displayName"] == "Analytics"
        assert not hung.done()
        fault.hang = False
        assert hung.result()["displayName"] == "SalesDataLakehouse"


def test_latency_is_added(client, fabric):
    fabric.traffic.latency = 0.1
    client.get(client.lakehouse_path)

    assert time.monotonic() - fabric.requests()[0].received_at > 0.09
