"""A dbt project runs on the emulators of the cloud warehouses."""

import pytest

from tests.project.dbt.conftest import as_dbt

PAIRS = """{{ config(materialized='incremental', unique_key='id') }}
    select 1 as id, {{ var('n') }} as n union all select null, {{ var('n') }}"""
FILES = {
    "seeds/orders.csv": "id,day,price\n1,2024-01-31,1.5\n2,2024-02-01,2\n",
    "models/later.sql": """{{ config(materialized='incremental', unique_key='id') }}
        select {{ adapter.get_columns_in_relation(ref('orders'))[0].name }} as id,
            {{ dbt.datediff('day', "cast('2024-02-03' as date)", 'day') }} as days,
            {{ dbt.concat(["'n'", dbt.cast('id', dbt.type_string())]) }} as label
        from {{ ref('orders') }}
        {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}""",
    "models/later.yml": """models: [{name: later, columns: [{name: id, data_tests: [unique,
        {accepted_values: {values: [1, 2, 3], quote: false, config: {error_if: '> 0'}}}]}]}]""",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "warehouse", [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("snowflake", "bigquery")]
)
def test_seeds_macros_incremental_models_and_tests_run(new_project, warehouse):
    shop = as_dbt(new_project(warehouse)).write(FILES)
    shop.run()
    shop.write({"seeds/orders.csv": FILES["seeds/orders.csv"] + "3,2024-02-02,3\n"})
    [checks] = [model["checks"] for model in shop.run()["models"] if model["name"] == "work.later"]
    assert [check["status"] for check in checks] == ["pass", "pass"]
    assert shop.rows("work.later") == [(1, 3, "n1"), (2, 2, "n2"), (3, 1, "n3")]

    shop.write({"models/pairs.sql": PAIRS})
    for number in (1, 2):
        shop.run("pairs", "--var", f"n={number}")
    assert shop.rows("work.pairs") == [(None, 1), (None, 2), (1, 2)]
