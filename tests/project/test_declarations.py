"""All that is known of a setting comes from its one declaration."""

from typing import Annotated

import msgspec
import pytest
from jsonschema import Draft202012Validator

from headwater.errors import HeadwaterError
from headwater.project.settings.declare import Setting, declared_in, keys_of, mapping, plain_schema
from headwater.project.settings.exports import Export
from headwater.project.settings.forms import DURATION, FLAG
from headwater.project.settings.model import ColumnSettings, Freshness, Incremental, RowPolicy, Settings, Write
from headwater.project.settings.yaml import parse_yaml


class Kiln(msgspec.Struct):
    firing: Annotated[float, Setting(DURATION, "How long.", required=True)]
    glazed: Annotated[bool, Setting(FLAG, "Whether it shines.", kinds=("seed",))] = False


def test_one_annotated_field_gives_the_reader_the_help_and_the_schema():
    form = mapping(keys_of(Kiln, "seed"), Kiln)
    assert form.read(parse_yaml("a.yml", "{firing: 2h, glazed: true}")) == Kiln(7200, True)
    schema = plain_schema(form.schema)
    assert schema["properties"]["glazed"] == {"description": "Whether it shines.", "type": "boolean"}
    assert not Draft202012Validator(schema).is_valid({"glazed": True})
    with pytest.raises(HeadwaterError, match="unknown key `glazed`"):
        mapping(keys_of(Kiln, "sql"), Kiln).read(parse_yaml("a.yml", "{firing: 2h, glazed: true}"))


@pytest.mark.parametrize("struct", [Settings, ColumnSettings, Write, Incremental, Freshness, RowPolicy, Export])
def test_every_stored_field_is_declared(struct):
    assert len(declared_in(struct)) == len(struct.__struct_fields__)
