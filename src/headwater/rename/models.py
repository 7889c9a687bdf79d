"""Works out the edits that give a model or a seed another name."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from headwater.analysis.places import call_places
from headwater.editing.copies import places_of
from headwater.editing.identifiers import written
from headwater.editing.mentions import known_as, table_mentions
from headwater.editing.project import OpenProject
from headwater.editing.settings_files import frontmatter
from headwater.errors import Position, error
from headwater.lineage.places import Place, QueryPlaces, TableReference
from headwater.project.model import Model
from headwater.project.model_files.locate import name_by_path, settings_path
from headwater.rename.edits import Edits, made_by_macro
from headwater.rename.frontmatter import set_value
from headwater.rename.unseen import refuse_unread_uses, refuse_unrendered_uses, unread_readers
from headwater.sql.text import Span
from headwater.sql.tokens.calls import calls_in
from headwater.sql.tokens.ctes import closing_brackets
from headwater.sql.tokens.lexer import lex_loosely


class ModelRename:
    """Gathers the `edits` and `notes` of one rename. `work_out` raises for whatever cannot be renamed for sure."""

    def __init__(self, project: OpenProject, model: Model, new: str) -> None:
        self._project, self._model, self._is_dbt = project, model, project.config.is_dbt_project
        schema, _, self._new = new.rpartition(".")
        self._old = known_as(project, model.name)
        if schema and schema.lower() != model.schema.lower():
            hint = "move its file, or set `schema`; `headwater compile` then lists its readers"
            raise error(f"a rename keeps a model in its schema, `{model.schema}`", hint=hint)
        if not re.fullmatch(r"[^\W\d]\w*", self._new):
            raise error(f"`{self._new}` cannot name a model", hint="use letters, digits and underscores")
        self.new_name = f"{model.schema}.{self._new}"
        """In dbt an alias or a macro may give its table another."""
        self.edits = Edits(project.config)
        self.notes: list[str] = []

    def work_out(self) -> None:
        project, model = self._project, self._model
        self._refuse_taken_name()
        self._name_it()
        self.edits.rename_mentions(table_mentions(project, model.name), self._new)
        for reader in sorted({*project.readers(model.name), *unread_readers(project, [model.name])}):
            own, queries = project.nodes[reader].model, places_of(project, reader)
            if own and not queries and not self._is_dbt:
                self._in_unread(own)
            for places in queries if own else ():
                for table in (table for table in places.tables if table.table == model.name and not model.function):
                    assert own is not None
                    self._in_query(own, places, table)
            for place, function in call_places(project.nodes[reader]) if own and queries else ():
                if own and function == model.name:
                    self._in_name(own, place)
            if own and queries and not self._is_dbt:
                refuse_unrendered_uses(own, queries, self._old, self.edits)
        if model.is_written_in_place:
            self._keep_history()

    def _refuse_taken_name(self) -> None:
        for node in self._project.nodes.values():
            is_taken = node.name.lower() == self.new_name.lower()
            if self._is_dbt and node.model:
                is_taken |= node.model.path.rpartition("/")[2].rpartition(".")[0] == self._new
            if is_taken and node.name != self._model.name:
                position = Position(node.model.path) if node.model else node.source.position if node.source else None
                raise error(f"the name `{self._new}` is taken by {node.name}", position, "take another")
            if self._model.function and node.model and node.model.language == "sql":
                calls = calls_in(node.model.sql, node.model.dialect, {self._new.lower()})
                if self._new.lower() != self._old.lower() and (
                    bare := [each for each in calls if len(each.parts) == 1]
                ):
                    message = f"the name `{self._new}` is taken: this call would come to mean {self._model.name}"
                    raise error(message, node.model.position(bare[0].span), "take another")

    def _name_it(self) -> None:
        """Change what gives the model its name: its `name` or its CREATE, and its file's if that is the same."""
        model, config = self._model, self._project.config
        own = frontmatter(model) if model.language == "sql" and not self._is_dbt else None
        has_name = own is not None and bool(own.get("name").value)
        if has_name:
            set_value(self.edits, model, ("name",), self._new)
        for span in self._created_names() if model.language == "sql" and not self._is_dbt else ():
            self._in_name(model, Place(span))
            has_name = True
        if self._is_dbt and (block := re.search(rf"\{{%-?\s*snapshot\s+({re.escape(self._old)})\b", model.text)):
            self.edits.replace(model.path, block.span(1), self._new)
        elif name_by_path(model.path)[1].lower() == self._old.lower():
            beside = settings_path(config.root, model.path) if model.language == "seed" and not self._is_dbt else None
            for path in filter(None, (model.path, beside)):
                self.edits.moves[path] = f"{path.rpartition('/')[0]}/{self._new}.{path.rpartition('.')[2]}"
        elif not has_name:
            message = f"{model.name} gets its name neither from its file nor from its frontmatter"
            raise error(message, Position(model.path), "make the rename by hand")
        for path in self.edits.moves.values():
            if (config.root / path).exists() and path.lower() not in map(str.lower, self.edits.moves):
                raise error(f"the name `{self._new}` is taken by this file", Position(path), "take another")

    def _created_names(self) -> Iterator[Span]:
        """Yield the model's own name in a leading DROP and CREATE."""
        tokens = [token for token in lex_loosely(self._model.text, self._model.dialect) if token.is_code]
        for at, token in enumerate(tokens[:-1]):
            if token.word in ("as", "(", "select", "with", "from"):
                return
            is_last = tokens[at + 1].word != "." and token.unquoted.rpartition(".")[2].lower() == self._old.lower()
            if is_last and tokens[at - 1].word in (".", "table", "view", "function", "macro", "exists"):
                yield token.span

    def _in_name(self, reader: Model, place: Place) -> None:
        """Change the last part of a dotted name."""
        if not place.is_written:
            raise made_by_macro(reader.path, reader.text, place.span, self._model.name)
        last = [*re.compile(r'[^\s."`]+').finditer(reader.text, *place.span)][-1]
        is_quoted = last.end() < place.span[1]
        self.edits.replace(reader.path, last.span(), self._new if is_quoted else written(self._new, reader.dialect))

    def _in_query(self, reader: Model, places: QueryPlaces, table: TableReference) -> None:
        text = reader.text
        if table.place.is_written or not re.search(rf"\bref\s*\([^)]*\b{re.escape(self._old)}\b", text):
            self._in_name(reader, table.place)
        if table.alias:
            return
        named = (place for each in places.tables for place in (each.alias, each.cte) if place)
        names = {text[slice(*place.span)].strip('"`').lower() for place in named}
        is_a_row = any(each.kind == "row" and text[slice(*each.place.span)] == self._old for each in places.references)
        if not is_a_row and names.isdisjoint((self._old.lower(), self._new.lower())):
            self._in_qualifiers(reader)
        elif table.place.is_written and (is_a_row or self._is_qualifier_near(reader, table.place.span[0])):
            # Other things go by one of the two names here, so the old one stays as an alias.
            keyword = "AS" if re.search(r"\bSELECT\b", text) else "as"
            alias = f" {keyword} {written(self._old, reader.dialect)}"
            self.edits.replace(reader.path, (table.place.span[1],) * 2, alias)

    def _is_qualifier_near(self, reader: Model, offset: int) -> bool:
        """Tell whether the old name qualifies a column inside the innermost brackets around a place."""
        tokens = [token for token in lex_loosely(reader.text, reader.dialect) if token.is_code]
        brackets = closing_brackets(tokens).items()
        around = (each for each in brackets if tokens[each[0]].start < offset <= tokens[: each[1]][-1].end)
        first, last = max(around, default=(0, len(tokens)))
        return any(
            token.unquoted.lower() == self._old.lower() and after.word == "."
            for token, after in pairwise(tokens[first:last])
        )

    def _in_qualifiers(self, reader: Model) -> None:
        start = reader.text.find("---*/") + 1
        tokens = [token for token in lex_loosely(reader.text, reader.dialect) if token.start >= start]
        for at, token in enumerate(tokens[:-1]):
            is_named = token.kind in ("word", "quoted") and token.unquoted.lower() == self._old.lower()
            before = tokens[at - 1].word
            is_first = before != "." or tokens[at - 2].unquoted.lower() == self._model.schema.lower()
            if is_named and is_first and tokens[at + 1].word == "." and before not in ("from", "join"):
                self.edits.replace(reader.path, token.span, written(self._new, reader.dialect))

    def _in_unread(self, reader: Model) -> None:
        """Rename the full name in a script or in Python, and refuse if the bare one is left."""
        schema, old = re.escape(self._model.schema), re.escape(self._old)
        for found in re.finditer(rf'(?<![\w$])({schema}"?\."?)?({old})(?![\w$])', reader.text, re.IGNORECASE):
            is_table = found[1] or re.search(r"""(?i)(\b(from|join)\s+|['"])$""", reader.text[: found.start()])
            if found[1]:
                self.edits.replace(reader.path, found.span(2), self._new)
            elif is_table and not self.edits.covers(reader.path, found.span(2)):
                refuse_unread_uses(self._project, [reader.name], self._old)

    def _keep_history(self) -> None:
        model, built = self._model, self._project.built
        is_stored = built is None or model.name in built.versions
        if built and self.new_name in built.versions.keys() - {model.former_name} and not self._is_dbt:
            message = f"another table is still built under the name {self.new_name}"
            raise error(message, Position(model.path), "run the project first, or take another name")
        if self._is_dbt and model.settings.write.strategy == "scd2" and is_stored:
            hint = "dbt has no setting for a former name; keep the table's name with `alias`, and rename by hand"
            raise error(f"{model.name} would lose its history", Position(model.path), hint)
        if self._is_dbt:
            self.notes.append(f"{model.name} will be built from scratch under its new name")
        elif model.language != "sql":
            raise error(f"{model.name} keeps history", Position(model.path), "rename it by hand, with `renamed_from`")
        elif is_stored or not model.former_name:
            set_value(self.edits, model, ("renamed_from",), model.name)
