"""The emulator's OneLake, as Microsoft's own client sees it."""

import time

import pytest
from azure.core.exceptions import ClientAuthenticationError, ResourceNotFoundError
from azure.storage.blob import ContainerClient
from azure.storage.filedatalake import FileSystemClient

from emulator import tokens
from support.azure_storage import storage_client
from support.rest_client import loopback_session

NAME = "Año's 100% #1 [a+b]"
CONTENT = bytes(range(256))


def file_system(fabric, workspace, audience=tokens.STORAGE, lifetime=None):
    token = fabric.tenant.issue(audience, lifetime=lifetime)
    return storage_client(FileSystemClient, fabric, fabric.onelake_url, workspace, token)


@pytest.fixture
def table(lakehouse):
    """The path, within the workspace, of a folder that holds three files and a subfolder."""
    folder = lakehouse.table_folder(NAME)
    (folder / "log").mkdir(parents=True)
    for name in ("a", "log/1", "z"):
        (folder / name).write_bytes(CONTENT)
    return f"{lakehouse.id}/{lakehouse.table_path(NAME)}"


@pytest.fixture
def get(fabric, lakehouse):
    def call(path="", headers=None, method="GET", **query):
        token = fabric.tenant.issue(tokens.STORAGE)
        return loopback_session(fabric).request(
            method,
            f"{fabric.onelake_url}/{lakehouse.workspace.id}{path}",
            params=query,
            headers={"Authorization": f"Bearer {token}", "x-ms-version": "2023-08-03"}
            | (headers or {}),
        )

    return call


def test_listing_pages_through_a_tree(fabric, lakehouse, table):
    fabric.onelake.page_size = 3
    paths = list(file_system(fabric, lakehouse.workspace.id).get_paths(table))

    assert [(path.name, path.is_directory, path.content_length) for path in paths] == [
        (f"{table}/a", False, 256),
        (f"{table}/log", True, 0),
        (f"{table}/log/1", False, 256),
        (f"{table}/z", False, 256),
    ]
    assert abs(paths[0].creation_time.timestamp() - time.time()) < 600
    assert len(fabric.requests("GET", service="onelake")) == 2


def test_listing_begins_from_a_name(fabric, lakehouse, table):
    client = file_system(fabric, lakehouse.workspace.id)
    paths = client.get_paths(table, recursive=False, start_from="log")

    assert [path.name for path in paths] == [f"{table}/log", f"{table}/z"]


def test_blobs_are_listed_flat_or_by_level(fabric, lakehouse, table):
    fabric.onelake.page_size = 2
    container = storage_client(
        ContainerClient, fabric, fabric.onelake_blob_url, lakehouse.workspace.id
    )

    def names(blobs):
        return sorted(blob.name.removeprefix(table) for blob in blobs)

    assert names(container.list_blobs(f"{table}/")) == ["/a", "/log/1", "/z"]
    assert names(container.walk_blobs(f"{table}/")) == ["/a", "/log/", "/z"]


def test_files_are_read_whole_and_in_ranges(fabric, lakehouse, table):
    file = file_system(fabric, lakehouse.workspace.id).get_file_client(f"{table}/a")

    assert file.get_file_properties().size == 256
    assert file.download_file().readall() == CONTENT
    assert file.download_file(250, 100).readall() == CONTENT[250:]


def test_names_serve_as_well_as_ids_but_not_mixed(fabric, lakehouse, table, get):
    paths = file_system(fabric, "Analytics").get_paths("SalesDataLakehouse.Lakehouse/Tables/dbo")

    assert next(paths).name == f"SalesDataLakehouse.Lakehouse/Tables/dbo/{NAME}"
    assert get("/SalesDataLakehouse.Lakehouse/Tables").status_code == 400


def test_missing_paths(fabric, lakehouse, table):
    client = file_system(fabric, lakehouse.workspace.id)

    assert not client.get_file_client(f"{table}/b").exists()
    with pytest.raises(ResourceNotFoundError, match="PathNotFound"):
        list(client.get_paths(f"{table}/b"))


@pytest.mark.parametrize("token", [{"audience": tokens.FABRIC}, {"lifetime": -1}])
def test_bad_tokens_are_refused(fabric, lakehouse, table, token):
    with pytest.raises(ClientAuthenticationError):
        list(file_system(fabric, lakehouse.workspace.id, **token).get_paths(table))


def test_ranges_that_azure_does_not_serve(lakehouse, get):
    (lakehouse.folder / "Files/f").write_bytes(CONTENT)
    path = f"/{lakehouse.id}/Files/f"

    assert get(path, {"Range": "bytes=256-"}).status_code == 416
    suffix = get(path, {"Range": "bytes=-8"})
    assert (suffix.status_code, suffix.content) == (200, CONTENT)


def test_shortcuts_are_folders_marked_on_request(lakehouse, table, get):
    lakehouse.add_shortcut("Tables/dbo/link", lakehouse, lakehouse.table_path(NAME))
    query = {"resource": "filesystem", "recursive": "false"}
    dbo = f"{lakehouse.id}/Tables/dbo"

    def marks(**more):
        return [
            "isShortcut" in path for path in get(directory=dbo, **query, **more).json()["paths"]
        ]

    assert marks() == [False, False]
    assert marks(getShortcutMetadata="true") == [False, True]
    assert get(f"/{dbo}/link", method="HEAD").headers["x-ms-onelake-shortcut-path"] == "true"
    assert get(f"/{dbo}/link/a").content == CONTENT


def test_malformed_listings_are_refused(table, get):
    query = {"resource": "filesystem", "directory": table}

    assert get(**query).headers["x-ms-error-code"] == "MissingRequiredQueryParameter"
    assert get(**query, recursive="true", continuation="x").status_code == 400
    assert get(**query, recursive="false", beginFrom="log/1").status_code == 400
