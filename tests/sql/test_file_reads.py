"""SQL that reads data which no table stands for."""

import pytest

from headwater.sql.effects.file_reads import mentions_outside_data
from headwater.sql.tokens.word_scan import scan


@pytest.mark.parametrize(
    ("sql", "reads"),
    [
        ("insert into t (select * from 'rates.csv')", True),
        ("insert into t select * from st_read('zones.shp')", True),
        ("copy shop.t (a, b) from stdin", True),
        ("do $$ begin execute 'copy t from ''/data/t'''; end $$", True),
        ("delete from t -- was read_csv('rates.csv')", False),
        ("update t set a = trim(both from 'a.b')", False),
    ],
)
def test_files_count_where_they_are_read_and_not_where_they_are_only_named(sql, reads):
    assert mentions_outside_data(scan(sql, "postgres", into_strings=True)) == reads
