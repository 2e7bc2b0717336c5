"""A short run of libFuzzer over the parser of table names."""

from support.cluster import REPOSITORY
from support.fuzzing import fuzz

SEEDS = ["sales.dbo.FactSales", ' "a""b" . [c]]d].`é``f` ', "O'Brien/ ", "x" * 2048]


def test_name_parser_survives_fuzzing(tmp_path):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(SEEDS):
        (corpus / str(number)).write_text(seed)
    fuzz("name", [REPOSITORY / "src/table/name.c"], corpus, runs=30_000, finds=15)
