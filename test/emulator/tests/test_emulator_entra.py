"""The emulator's Entra, as Microsoft's own client sees it."""

import time

import jwt
import msal
import pytest
from cryptography.hazmat.primitives import hashes
from jwt.utils import base64url_encode

from emulator import tokens
from emulator.managed_identity import APP_SERVICE_PATH
from support.credentials import add_application, federated_token, public_file, rsa_key
from support.rest_client import loopback_session


def acquire(fabric, scope=f"{tokens.FABRIC}/.default", **overrides):
    options = fabric.mapping_options() | overrides
    application = msal.ConfidentialClientApplication(
        options["client_id"],
        options["client_secret"],
        authority=f"{fabric.authority_url}/{options['tenant_id']}",
        instance_discovery=False,
        http_client=loopback_session(fabric),
    )
    return application.acquire_token_for_client([scope])


@pytest.mark.parametrize("audience", tokens.AUDIENCES)
def test_msal_gets_a_token_for_one_audience(fabric, audience):
    token = acquire(fabric, f"{audience}/.default")["access_token"]

    assert fabric.tenant.check(token, audience)["appid"] == fabric.tenant.principal.client_id
    with pytest.raises(tokens.TokenError, match="audience"):
        fabric.tenant.check(token, *set(tokens.AUDIENCES) - {audience})


def test_token_lifetime_can_be_set(fabric):
    fabric.tenant.token_lifetime = 0
    answer = acquire(fabric)

    assert answer["expires_in"] == 0
    with pytest.raises(tokens.TokenError, match="expired"):
        fabric.tenant.check(answer["access_token"], tokens.FABRIC)


@pytest.mark.parametrize(
    ("mistake", "error", "code"),
    [
        ({"client_secret": "wrong"}, "invalid_client", 7000215),
        ({"client_id": "00000000-0000-0000-0000-000000000000"}, "unauthorized_client", 700016),
        ({"scope": tokens.FABRIC}, "invalid_scope", 1002012),
        ({"scope": "api://other/.default"}, "invalid_resource", 500011),
    ],
)
def test_mistakes_get_their_code(fabric, mistake, error, code):
    answer = acquire(fabric, **mistake)

    assert (answer["error"], answer["error_codes"]) == (error, [code])
    assert answer["error_description"].startswith(f"AADSTS{code}:")


def test_unknown_tenant_is_refused(fabric):
    with pytest.raises(ValueError, match="authority configuration"):
        acquire(fabric, tenant_id="00000000-0000-0000-0000-000000000000")


def test_json_is_not_a_form(fabric):
    url = f"{fabric.authority_url}/{fabric.tenant.id}/oauth2/v2.0/token"
    answer = loopback_session(fabric).post(url, json={"grant_type": "client_credentials"})

    assert (answer.status_code, answer.json()["error_codes"]) == (400, [900144])


def test_msal_signs_in_with_a_certificate_or_a_federated_token(fabric):
    principal, pair = add_application(fabric.tenant)
    sha1 = pair.certificate.fingerprint(hashes.SHA1()).hex()
    for credential in (
        {"private_key_pfx_path": public_file(pair.pkcs12())},
        {"private_key": pair.key_pem().decode(), "thumbprint": sha1},
        {"client_assertion": lambda: federated_token()},
    ):
        answer = acquire(fabric, client_id=principal.client_id, client_secret=credential)
        claims = fabric.tenant.check(answer["access_token"], tokens.FABRIC)
        assert claims["appid"] == principal.client_id


def test_assertions_are_verified(fabric):
    principal, pair = add_application(fabric.tenant)
    now, client = int(time.time()), principal.client_id
    url = f"{fabric.authority_url}/{fabric.tenant.id}/oauth2/v2.0/token"
    usual = {"aud": url, "iss": client, "sub": client, "jti": "1", "iat": now, "exp": now + 600}

    def signed(key="application", digest=hashes.SHA256, **changes):
        claims = {name: value for name, value in (usual | changes).items() if value}
        thumbprint = base64url_encode(pair.certificate.fingerprint(digest())).decode()
        return jwt.encode(claims, rsa_key(key), "PS256", {"x5t#S256": thumbprint})

    for assertion, codes in (
        (signed(), None),
        (signed(key="issuer"), [700027]),
        (signed(digest=hashes.SHA1), [700027]),
        (signed(aud=fabric.authority_url), [700023]),
        (signed(sub="other"), [700021]),
        (signed(exp=now - 1), [700024]),
        (signed(exp=now + 3600), [700024]),
        (signed(jti=None), [50027]),
        (federated_token(signer="application"), [700027]),
        (federated_token(sub="other"), [700213]),
        (federated_token(aud=url), [700023]),
        ("no token", [50027]),
    ):
        credential = {"client_assertion": lambda assertion=assertion: assertion}
        answer = acquire(fabric, client_id=client, client_secret=credential)
        assert answer.get("error_codes") == codes


class OnlyTheEmulator:
    """msal picks its own address, from the environment and the host. Send to ours or not at all."""

    def __init__(self, fabric):
        self._fabric = fabric

    def get(self, url, **options):
        assert url.startswith(f"{self._fabric.managed_identity_url}/")
        return loopback_session(self._fabric).get(url, **options)


@pytest.mark.parametrize("host", ["virtual machine", "App Service"])
def test_msal_gets_a_managed_identity_token(fabric, monkeypatch, host):
    monkeypatch.setenv("AZURE_POD_IDENTITY_AUTHORITY_HOST", fabric.managed_identity_url)
    if host == "App Service":
        monkeypatch.setenv("IDENTITY_ENDPOINT", fabric.managed_identity_url + APP_SERVICE_PATH)
        monkeypatch.setenv("IDENTITY_HEADER", fabric.managed_identity.identity_header)
    principal = fabric.tenant.add_principal()
    identity = msal.UserAssignedManagedIdentity(client_id=principal.client_id)
    client = msal.ManagedIdentityClient(identity, http_client=OnlyTheEmulator(fabric))

    token = client.acquire_token_for_client(resource=tokens.SQL)["access_token"]
    assert fabric.tenant.check(token, tokens.SQL)["appid"] == principal.client_id
    [request] = fabric.requests()
    without_headers = loopback_session(fabric).get(fabric.managed_identity_url + request.target)
    assert without_headers.status_code == (401 if host == "App Service" else 400)
