"""The macros of the package `dbt`: names, generic tests, and the helpers that packages call.

An entry's key is the macro's name and its parameters. `a?` may be left out, and `a=TEXT` has that text as its default.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from msgspec import Struct

from headwater.project.dbt.jinja.cross_database import CROSS_DATABASE, Spellings
from headwater.project.dbt.jinja.sandbox import ACTIVE, HintedError
from headwater.project.templates.warehouse.relations import Relation


class BuiltIn(Struct, frozen=True):
    """One of dbt's own macros."""

    name: str
    parameters: tuple[str, ...]
    spellings: Spellings

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Return a call's arguments in order, with the defaults of those that it leaves out."""
        values, named = list(args), dict(kwargs)
        for parameter in self.parameters[len(args) :]:
            name, _, default = parameter.removesuffix("?").partition("=")
            if name == parameter and name not in named:
                raise HintedError(f"the macro `{self.name}` needs `{name}`")
            values.append(named.pop(name, default or None))
        if named or len(values) > len(self.parameters):
            takes = ", ".join(each.removesuffix("?").partition("=")[0] for each in self.parameters) or "no arguments"
            raise HintedError(f"the macro `{self.name}` takes {takes}")
        return values

    def spelled(self, prefix: str) -> Callable[..., Any] | None:
        """Return the macro `PREFIX__NAME`, if there is one."""
        if (sql := self.spellings.get(prefix)) is None:
            return None
        function = sql.format if isinstance(sql, str) else sql
        return lambda *args, **kwargs: function(*self.arguments(args, kwargs))


def _target(key: str) -> Any:
    return ACTIVE.get().scope.target.get(key)


def _schema_name(custom: Any, _: Any) -> Any:
    return _target("schema") if custom is None else f"{_target('schema')}_{str(custom).strip()}"


def _schema_name_for_env(custom: Any, _: Any) -> Any:
    return str(custom).strip() if custom is not None and _target("name") == "prod" else _target("schema")


def _alias_name(custom: Any, node: Any) -> Any:
    version = f"_v{node['version']}".replace(".", "_") if node.get("version") not in (None, "") else ""
    return str(custom).strip() if custom else node["name"] + version


def _where_subquery(relation: Any) -> Any:
    where = ACTIVE.get().config.get("where")
    return f"(select * from {relation} where {where}\n) dbt_subquery" if where else relation


def _accepted_values(model: Any, column: Any, values: Any, quote: Any) -> str:
    listed = ", ".join(f"'{value}'" if quote is None or quote else str(value) for value in values)
    counted = f"select {column} as value_field, count(*) as n_records from {model} group by {column}"
    return f"select * from ({counted}) as all_values where value_field not in ({listed})"


def _with_suffix(relation: Relation, suffix: str) -> Relation:
    return relation.replace_path(identifier=f"{relation.identifier}{suffix}")


def _of_adapter(method: str) -> Spellings:
    return {"default": lambda *args: getattr(ACTIVE.get().adapter, method)(*args)}


def _columns_in_query(select_sql: str) -> list[str]:
    return [column.name for column in ACTIVE.get().adapter.get_column_schema_from_query(select_sql)]


def _should_full_refresh() -> bool:
    configured = ACTIVE.get().config.get("full_refresh")
    return bool(ACTIVE.get().is_full_refresh() if configured is None else configured)


def _sql_header(config: Any, caller: Callable[[], str]) -> str:
    return str(config(sql_header=caller()))


_OTHERS: dict[str, Spellings | str | Callable[..., Any]] = {
    "generate_schema_name custom_schema_name? node?": _schema_name,
    "generate_schema_name_for_env custom_schema_name? node?": _schema_name_for_env,
    "generate_alias_name custom_alias_name? node?": _alias_name,
    "generate_database_name custom_database_name? node?": lambda custom, _: custom or _target("database"),
    "get_where_subquery relation": _where_subquery,
    "test_not_null model column_name": "select * from {0} where {1} is null",
    "test_unique model column_name": (
        "select {1} as unique_field, count(*) as n_records from {0} where {1} is not null "
        "group by {1} having count(*) > 1"
    ),
    "test_accepted_values model column_name values quote?": _accepted_values,
    "test_relationships model column_name to field": (
        "select from_field from (select {1} as from_field from {0} where {1} is not null) as child "
        "left join (select {3} as to_field from {2}) as parent on child.from_field = parent.to_field "
        "where parent.to_field is null"
    ),
    "is_incremental": lambda: ACTIVE.get().is_incremental(),
    "should_full_refresh": _should_full_refresh,
    "should_store_failures": lambda: False,
    "set_sql_header config caller": _sql_header,
    "statement name? fetch_result? auto_begin? language? caller?": (
        lambda name, _, __, ___, caller: ACTIVE.get().statements.statement(name, caller=caller)
    ),
    "run_query sql": lambda sql: ACTIVE.get().statements.run_query(sql),
    "load_relation relation": _of_adapter("load_relation"),
    "load_cached_relation relation": _of_adapter("load_relation"),
    "get_columns_in_relation relation": lambda relation: ACTIVE.get().adapter.listed_columns(relation),
    "get_columns_in_query select_sql": _columns_in_query,
    "get_column_schema_from_query select_sql": _of_adapter("get_column_schema_from_query"),
    "get_empty_subquery_sql select_sql": "select * from ({0}\n) as __dbt_sbq where false limit 0",
    "get_quoted_csv column_names": lambda names: ", ".join(map(ACTIVE.get().adapter.quote, names)),
    "make_temp_relation base_relation suffix=__dbt_tmp": _with_suffix,
    "make_intermediate_relation base_relation suffix=__dbt_tmp": _with_suffix,
    "create_table_as temporary relation compiled_code language?": (
        lambda temporary, relation, sql, _: (
            f"create temporary table {relation.include(False, False)} as ({sql}\n)"
            if temporary
            else f"create table {relation} as ({sql}\n)"
        )
    ),
    "create_view_as relation sql": "create view {0} as ({1}\n)",
    "create_schema relation": _of_adapter("create_schema"),
    "drop_schema relation": _of_adapter("drop_schema"),
    "drop_relation relation": _of_adapter("drop_relation"),
    "truncate_relation relation": _of_adapter("truncate_relation"),
    "list_schemas database": _of_adapter("list_schemas"),
    "snapshot_hash_arguments args": lambda args: "md5({})".format(
        " || '|' || ".join(f"coalesce(cast({each} as varchar), '')" for each in args)
    ),
    "snapshot_get_time": lambda: ACTIVE.get().macros.built_in("current_timestamp")(),
    "py_current_timestring": lambda: ACTIVE.get().now().strftime("%Y%m%d%H%M%S%f"),
    # An external model is a table here too, so nothing has to be registered.
    "register_upstream_external_models": "",
    "make_hook_config sql inside_transaction": lambda sql, _: sql,
    **dict.fromkeys(("before_begin sql", "in_transaction sql", "after_commit sql"), "{0}"),
}


@cache
def built_in_macros() -> dict[str, BuiltIn]:
    """Return dbt's own macros by name."""
    macros = {}
    for signature, sql in (CROSS_DATABASE | _OTHERS).items():
        name, *parameters = signature.split()
        macros[name] = BuiltIn(name, tuple(parameters), sql if isinstance(sql, dict) else {"default": sql})
    return macros
