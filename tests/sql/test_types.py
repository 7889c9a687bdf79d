from itertools import product

from headwater.sql.types import holds, sql_type, widened

RANGES = {
    **{
        name: range(-(2 ** (bits - 1)), 2 ** (bits - 1))
        for name, bits in [("TINYINT", 8), ("SMALLINT", 16), ("INTEGER", 32), ("BIGINT", 64), ("HUGEINT", 128)]
    },
    **{name: range(2**bits) for name, bits in [("UTINYINT", 8), ("USMALLINT", 16), ("UINTEGER", 32), ("UBIGINT", 64)]},
}


def test_an_integer_type_holds_another_just_when_its_range_does():
    for (wide, outer), (narrow, inner) in product(RANGES.items(), repeat=2):
        assert holds(wide, narrow) == (inner[0] in outer and inner[-1] in outer), (wide, narrow)


def test_bigquerys_numeric_gives_way_to_a_bignumeric():
    assert widened("NUMERIC", "BIGNUMERIC") == widened("BIGNUMERIC", "NUMERIC") == "BIGNUMERIC"


def test_a_nested_type_is_read_alike_in_each_engines_spelling():
    for text in ('STRUCT(id INTEGER, "Net, EUR" DECIMAL(12, 2))[]', "array<struct<id:int,`Net, EUR`:decimal(12,2)>>"):
        fields = sql_type(text).element.fields
        assert [(name, type_.family) for name, type_ in fields.items()] == [("id", "integer"), ("Net, EUR", "decimal")]
        assert (fields["Net, EUR"].precision, fields["Net, EUR"].scale) == (12, 2)
