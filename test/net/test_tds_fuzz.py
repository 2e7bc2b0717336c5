"""A short run of libFuzzer over the parsers of TDS replies."""

from emulator.tds import SqlError, replies, sql_types
from emulator.tds.requests import LoginRequest
from support.cluster import REPOSITORY
from support.fuzzing import fuzz

REQUEST = LoginRequest(4096, "", "", "", "", True, "adal", True, "")
SEEDS = [
    replies.prelogin(replies.ENCRYPTION_REQUIRED, fedauth=True),
    replies.token_request("https://localhost/common", "https://database.windows.net"),
    replies.login_accepted(REQUEST, "Sales", 16384) + replies.done(),
    replies.redirect("node.example\\instance-dw:1433", 11000) + replies.done(),
    replies.failure(SqlError(18456, "Échec de la connexion 🔒" * 80)),
    replies.result_set([replies.Column("c", sql_types.VARCHAR)] * 2, []) + replies.done(),
]


def test_login_parsers_survive_fuzzing(tmp_path):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(SEEDS):
        (corpus / str(number)).write_bytes(seed)
    sources = [REPOSITORY / f"src/net/tds/{name}.c" for name in ("tds_message", "tds_retype")]
    fuzz("tds_login", sources, corpus, runs=100_000)
