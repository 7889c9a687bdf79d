"""The manual's table of engines says what the marks say."""

from tests.conformance.matrix import GENERATED, PAGE, table


def test_the_table_of_features_by_engine_is_current():
    assert GENERATED.search(PAGE.read_text())[0] == table(), "run: python -m tests.conformance.matrix"
