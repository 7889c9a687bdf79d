"""Erasing a person."""

from tests.conformance.matrix import always_on_delta, feature
from tests.workbench import model, table


@feature("`erase`")
@always_on_delta
def test_a_person_leaves_history_totals_and_the_version_for_rollback(everywhere):
    everywhere.write(
        {
            "seeds/raw/users.csv": "id,score\n1,5\n2,7\n",
            "models/m/log.sql": model("select id as user_id, score from raw.users", "write: append"),
            "models/m/total.sql": table("select max(score) + 0 as most from raw.users"),
        }
    ).run()
    everywhere.edit("models/m/total.sql", "+ 0", "+ 10")
    everywhere.apply()
    answer = everywhere.json("erase", "raw.users.id", "2", "--yes")
    assert [each["action"] for each in answer["tables"]] == ["delete", "rebuild", "rebuild", "delete"]
    assert (everywhere.rows("m.log"), everywhere.rows("m.total")) == ([(1, 5)], [(15,)])
    everywhere.json("rollback")
    assert everywhere.rows("m.total") == [(5,)]
