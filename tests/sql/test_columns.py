"""Columns by name."""

from headwater.sql.columns import ColumnMap


def test_a_name_is_found_in_any_case_and_keeps_its_spelling():
    columns = ColumnMap({"OrderId": "int", "total": None})
    assert (columns["orderid"], columns.spelling("ORDERID"), list(columns)) == ("int", "OrderId", ["OrderId", "total"])
    assert "TOTAL" in columns
    assert (columns.get("Total", "absent"), columns.get("other", "absent")) == (None, "absent")


def test_the_exact_spelling_wins_among_names_that_differ_only_in_case():
    columns = ColumnMap({"id": 1, "ID": 2})
    assert (columns["id"], columns["ID"]) == (1, 2)
