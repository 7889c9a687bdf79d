"""Rows are compared in a type that holds the values of both tables."""

import pytest

from tests.workbench import table


@pytest.mark.slow
def test_a_finer_number_is_not_rounded_to_match_a_coarser_one(anywhere):
    def priced(*values):
        return {"models/m/t.sql": table("select 1 as id, cast({} as decimal(38, {})) as price".format(*values))}

    anywhere.write(priced("1.00", 2)).run()
    anywhere.write(priced("1.004", 4)).run("--env", "dev")
    assert anywhere.json("diff", "t", "--env", "dev", "--key", "id")["rows"]["changed"] == 1
