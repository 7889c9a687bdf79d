"""`diff` with no model."""

import pytest

from tests.workbench import built_tables, model, table

pytestmark = pytest.mark.slow
KEYED = "materialized: table\nprimary_key: [id]"


@pytest.fixture
def shop(anywhere):
    anywhere.sql("create schema raw; create table raw.orders (id int, net int, note text)")
    anywhere.sql("insert into raw.orders values (1, 10, 'a'), (2, 20, 'b'), (3, 0, 'c')")
    anywhere.write(
        {
            "models/m/staged.sql": model(
                "select id, net * 1 as net, note from raw.orders", "columns: {id: {checks: [unique]}}"
            ),
            "models/m/orders.sql": model("select * from m.staged", KEYED),
            "models/m/later.sql": model("select * from m.orders", KEYED),
            "models/m/total.sql": table("select sum(net) as total from m.orders"),
            "models/m/notes.sql": table("select note from m.orders"),
            "models/m/old.sql": "select 1 as one",
        }
    ).run()
    return anywhere


def differences(shop):
    answer = shop.json("diff", "--env", "dev")
    return answer, {each["model"]: each for each in answer["models"]}


@pytest.mark.parametrize("command", ["run", "apply"])
def test_each_table_that_a_change_reaches_is_compared_in_the_columns_that_it_reaches(shop, command):
    shop.edit("models/m/staged.sql", "net * 1", "net * 2")
    (shop.root / "models/m/old.sql").unlink()
    getattr(shop.write({"models/m/new.sql": "select 2 as two"}), command)("--env", "dev")
    answer, models = differences(shop)
    assert (answer["added"], answer["removed"], answer["shared"], answer["same"]) == (["m.new"], ["m.old"], 1, False)
    assert {name: each["rows"]["changed_by_column"] for name, each in models.items()} == {
        **{name: {"net": 2} for name in ("m.staged", "m.orders", "m.later")},
        "m.total": {},
    }
    assert [models[name]["compared"] for name in ("m.staged", "m.orders", "m.later")] == [["id", "net"]] * 3
    assert (models["m.total"]["rows"]["added"], models["m.total"]["rows"]["removed"]) == (1, 1)


@pytest.mark.parametrize("command", ["run", "apply"])
def test_all_columns_are_compared_when_the_data_has_moved_between_the_builds(shop, command):
    shop.sql("update raw.orders set note = 'z' where id = 3")
    shop.edit("models/m/staged.sql", "net * 1", "net * 2")
    getattr(shop, command)("--env", "dev")
    models = differences(shop)[1]
    assert [models[name]["rows"]["changed_by_column"] for name in ("m.orders", "m.later")] == [
        {"net": 2, "note": 1}
    ] * 2


def test_a_change_of_rows_and_a_new_column_are_shown(shop):
    shop.edit("models/m/orders.sql", "from m.staged", "from m.staged where net > 0")
    shop.edit("models/m/old.sql", "1 as one", "1 as one, 2 as two")
    shop.apply("--env", "dev")
    models = differences(shop)[1]
    assert {name: each["rows"]["removed"] for name, each in models.items() if not each["same"]} == {
        **dict.fromkeys(("m.orders", "m.later", "m.notes"), 1),
        "m.old": 0,
    }
    assert [each["name"] for each in models["m.old"]["columns"]["added"]] == ["two"]
    assert "dev against prod: 4 different, 2 the same" in shop.cli("diff", "--env", "dev").output


@pytest.mark.parametrize(
    ("query", "key", "said"),
    [
        ("select i.*, total * 2 as gross from raw.invoice i", ["invoice_id"], "| 0 | 0 | 3 | `gross` in 3 rows |"),
        ("select invoice_id as n, total * 2 as gross from raw.invoice", ["n"], "| 0 | 0 | 3 | `gross` in 3 rows |"),
        ("select note, total * 2 as gross from m.orders, raw.invoice", [], "| no key | other values in `gross` |"),
        ("select id, invoice_id, total * 2 as gross from m.orders, raw.invoice", [], "| other values in `gross` |"),
        ("select nullif(invoice_id, 1) as id, total * 2 as gross from raw.invoice", [], "| other values in `gross` |"),
    ],
)
def test_with_no_declared_key_a_likely_one_is_taken_if_it_is_unique(shop, query, key, said):
    shop.sql("create table raw.invoice as select id as invoice_id, 7 as customer_id, id * 100 as total from raw.orders")
    shop.configure("sources: {raw.invoice: {columns: {invoice_id: {tags: [pii]}, total: {tags: [pii]}}}}")
    shop.write({"models/m/billed.sql": table(query)}).run()
    shop.edit("models/m/billed.sql", "* 2", "* 77")
    shop.run("--env", "dev")
    assert differences(shop)[1]["m.billed"]["key"] == key
    assert said in shop.cli("diff", "--env", "dev", "--format", "markdown").stdout
    assert "7700" not in shop.cli("diff", "--env", "dev").output


def test_markdown_has_counts_and_names_as_text_and_no_values(shop):
    shop.edit("models/m/later.sql", "select *", """select id, net, 'secret' as note, 1 as "a|<b>" """)
    shop.apply("--env", "dev")
    said = shop.cli("diff", "--env", "dev", "--format", "markdown").stdout
    assert "| `m.later` | 3 → 3 | 0 | 0 | 3 | `note` in 3 rows" in said
    assert "added `a\\|<b>` |" in said
    assert "secret" not in said


def test_an_environment_with_no_change_is_the_same_without_a_look(shop):
    shop.apply("--env", "dev")
    answer = differences(shop)[0]
    assert (answer["same"], answer["models"], answer["shared"]) == (True, [], 6)


def test_a_change_of_the_key_has_all_columns_compared(shop):
    shop.edit("models/m/staged.sql", "select id", "select 4 - id as id")
    shop.apply("--env", "dev")
    assert differences(shop)[1]["m.orders"]["rows"]["changed_by_column"] == {"net": 2, "note": 2}


def test_what_was_personal_by_the_code_that_built_it_is_hidden(shop):
    shop.configure("sources: {raw.orders: {columns: {note: {tags: [pii]}}}}")
    shop.sql("update raw.orders set note = 'someone@example.com'")
    shop.edit("models/m/staged.sql", "note from", "note, note as label from")
    shop.run()
    shop.edit("models/m/staged.sql", "net * 1 as net, note, note as", "net * 77 as net, note, 'none' as")
    shop.run("--env", "dev")
    said = shop.cli("diff", "--env", "dev").output
    assert ("10 -> 770" in said, "label" in said, "someone" in said) == (True, True, False)


def test_what_was_personal_is_hidden_after_the_last_tag_is_gone(shop):
    tagged = f"{KEYED}\ncolumns: {{mail: {{tags: [pii]}}}}"
    shop.write({"models/m/people.sql": model("select 1 as id, 10 as age, 'someone@example.com' as mail", tagged)}).run()
    shop.write({"models/m/people.sql": model("select 1 as id, 77 as age, 'none' as mail", KEYED)}).run("--env", "dev")
    said = shop.cli("diff", "m.people", "--env", "dev").output
    assert ("10 -> 77" in said, "<pii>" in said, "someone" in said) == (True, True, False)


@pytest.mark.parametrize("tagged", ["source", "model"])
def test_a_tag_that_one_side_was_last_run_with_hides_the_values(shop, tagged):
    staged, tag = (shop.root / "models/m/staged.sql").read_text(), "note: {tags: [pii]}"
    shop.sql("update raw.orders set note = 'someone@example.com'")
    shop.run()
    if tagged == "source":
        shop.configure(f"sources: {{raw.orders: {{columns: {{{tag}}}}}}}")
    else:
        shop.edit("models/m/staged.sql", "columns: {", f"columns: {{{tag}, ")
    assert not built_tables(shop.run())
    shop.configure("").write(
        {"models/m/staged.sql": staged.replace("net * 1 as net, note", "net * 77 as net, 'no' as note")}
    )
    shop.run("--env", "dev")
    for arguments in (["--env", "dev"], ["m.later", "--env", "dev"], ["m.notes", "--against", "dev"]):
        said = shop.cli("diff", *arguments).output
        assert ("<pii>" in said, "someone" in said) == (True, False)
    assert "10 -> 770" in shop.cli("diff", "m.later", "--env", "dev").output
    # Once both sides are built without the tag, it is gone.
    shop.run()
    shop.edit("models/m/staged.sql", "'no'", "'yes'")
    shop.run("--env", "dev")
    assert "'no' -> 'yes'" in shop.cli("diff", "m.later", "--env", "dev").output
