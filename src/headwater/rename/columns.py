"""Works out the edits that give a column another name, wherever that name is passed on to."""

from __future__ import annotations

import re
from collections.abc import Iterator

from headwater.editing.copies import Copies, Reached, Roots, output_named
from headwater.editing.fixes import written_out_stars
from headwater.editing.identifiers import written
from headwater.editing.mentions import column_mentions
from headwater.editing.navigation import header_span
from headwater.editing.project import OpenProject
from headwater.errors import Position, error
from headwater.graph.tags import column_position
from headwater.lineage.places import Definition, QueryPlaces, Reference
from headwater.project.model import Model
from headwater.rename.edits import Edits, made_by_macro
from headwater.rename.frontmatter import set_value
from headwater.rename.unseen import refuse_unread_uses, refuse_unrendered_uses, unread_readers
from headwater.sql.tokens.ctes import closing_brackets
from headwater.sql.tokens.lexer import blank_strings_and_comments, code_tokens

_NAMES_BECOME_VALUES = re.compile(r"\b(?:unpivot|pivot_longer)\b", re.IGNORECASE)
_IN_A_STRUCT = re.compile(r"\b(?:struct|struct_pack|struct_insert)\s*\((?:[^()]*,)?\s*(?:\w+\.)*$", re.IGNORECASE)
_NOT_BY_NAME = {
    "row": "a whole row is used here, whose fields would get other names",
    "natural": "this NATURAL join would no longer join on it",
}


def where_it_is_named(name: str) -> Roots:
    """Return what finds the select items that give a model's column its name.

    That is the alias which it has had since some CTE, if there is one. Otherwise it is the last item on its way.
    """

    def roots(places: QueryPlaces) -> list[Definition]:
        found = []
        for last in (target for target in output_named(places, name) if isinstance(target, Definition)):
            way = [last]
            for each in way:
                is_copy = each.kind in ("name", "star") and len(each.copies) == 1
                way += [copy for copy in each.copies if is_copy and isinstance(copy, Definition) and copy not in way]
            is_named = way[-1].kind in ("alias", "list") and way[-1].name.lower() == name.lower()
            found.append(way[-1] if is_named else next((each for each in way if each.kind != "star"), last))
        return found

    return roots


class ColumnRename:
    """Gathers the `edits` and `notes` of one rename. `work_out` raises for whatever cannot be renamed for sure."""

    def __init__(self, project: OpenProject, copies: Copies, new: str) -> None:
        self._project, self._copies, self._old, self._new = project, copies, copies.name, new
        self.edits = Edits(project.config)
        self.notes: list[str] = []

    def work_out(self) -> None:
        project, copies = self._project, self._copies
        self._refuse_taken_name()
        refuse_unread_uses(project, [*copies.unread, *unread_readers(project, copies.tables)], self._old)
        for name in copies.tables:
            model = project.nodes[name].model
            if model and model.language == "seed":
                self._in_seed(model)
            elif model and model.is_written_in_place:
                self._keep_history(model)
        for each in copies.renderings:
            self._in_query(each)
        self.edits.rename_mentions(column_mentions(project, copies.tables, self._old), self._new)
        for name in dict.fromkeys(each.model for each in copies.renderings):
            queries = [each.places for each in copies.renderings if each.model == name]
            refuse_unrendered_uses(self._model(name), queries, self._old, self.edits)

    def _model(self, name: str) -> Model:
        model = self._project.nodes[name].model
        assert model is not None
        return model

    def _refuse_taken_name(self) -> None:
        for node in map(self._project.nodes.__getitem__, self._copies.tables):
            if (other := node.column(self._new)) and other is not node.column(self._old):
                position = column_position(node, other.name, self._project.config)
                raise error(f"the name `{self._new}` is taken: {node.name} has such a column", position, "take another")

    def _in_seed(self, model: Model) -> None:
        is_text = model.path.lower().endswith((".csv", ".tsv"))
        span = header_span(self._project.config.read_text(model.path), self._old) if is_text else None
        if span is None or re.search(r'[,;|\t"]', self._new):
            raise error("only a plain name in the first line of a CSV file can be renamed", Position(model.path))
        self.edits.replace(model.path, span, self._new)

    def _keep_history(self, model: Model) -> None:
        """Add `renamed_from`, unless the table is built and has never had the column by this name."""
        if self._project.config.is_dbt_project:
            self.notes.append(f"the stored rows of {model.name} keep the column `{self._old}` until a --full-refresh")
            return
        version = self._project.built.versions.get(model.name) if self._project.built else None
        stored = {name.lower() for name in version.fingerprints.columns} if version else None
        declared = next(
            (each for name, each in model.settings.columns.items() if name.lower() == self._old.lower()), None
        )
        former = declared and declared.renamed_from
        if stored and self._new.lower() in stored - {self._old.lower(), (former or "").lower()}:
            message = f"the stored rows of {model.name} still have another column `{self._new}`"
            raise error(message, Position(model.path), "run the project first, or take another name")
        if former and stored is not None and self._old.lower() in stored:
            self.notes.append(f"{model.name} forgets the name `{former}`: run any environment that still has it first")
        if self._old.lower() != self._new.lower() and (self._old.lower() in stored if stored else not former):
            set_value(self.edits, model, ("columns", self._new, "renamed_from"), self._old, known_as=self._old)

    def _in_query(self, reached: Reached) -> None:
        model = self._model(reached.model)
        name = written(self._new, model.dialect)
        is_changed = any(not isinstance(each, Definition) or each not in reached.roots for each in reached.targets)
        if is_changed and (found := _NAMES_BECOME_VALUES.search(blank_strings_and_comments(model.sql, model.dialect))):
            self._refuse_unpivot(model, reached, found)
        uses = [each for each in reached.places.references if reached.targets.intersection(each.targets)]
        if uses and model.function and self._new.lower() in (each.name for each in model.function.parameters):
            message = f"the name `{self._new}` is taken: {model.name} has such a parameter"
            raise error(message, Position.at(model.path, model.text, *uses[0].place.span), "take another")
        plain = {each.place.span for each in uses if each.place.is_written}
        for reference in uses:
            joined = [each for each in reference.targets if each.name.lower() == self._old.lower()]
            if reference.kind == "natural" and reached.targets.issuperset(joined):
                continue
            # A later turn of a loop has no text of its own.
            if reference.kind != "position" and (reference.place.is_written or reference.place.span not in plain):
                self._in_reference(model, reference, name, is_whole=reached.targets.issuperset(reference.targets))
        for root in reached.roots:
            self._at_root(model, root, name)

    def _refuse_unpivot(self, model: Model, reached: Reached, found: re.Match[str]) -> None:
        """Refuse unless the column is sure not to be among those whose names become values."""
        is_listed = any(
            each.clause == "pivot" and reached.targets.intersection(each.targets) for each in reached.places.references
        )
        if is_listed or re.search(r"\bcolumns\s*\(|\bon\s+\*", model.sql[found.end() :], re.IGNORECASE):
            message = f"this UNPIVOT makes a value of the name `{self._old}`, so rows would change"
            raise error(message, model.position(found.span()), "give the column an alias before it")

    def _in_reference(self, model: Model, reference: Reference, name: str, *, is_whole: bool) -> None:
        span, text = reference.place.span, model.text
        position = Position.at(model.path, text, *span)
        if not reference.place.is_written:
            raise made_by_macro(model.path, text, span, f"`{self._old}`")
        if reason := _NOT_BY_NAME.get(reference.kind):
            raise error(f"`{self._old}` cannot be renamed: {reason}", position, "name the columns instead")
        if not is_whole:
            message = f"here `{self._old}` also stands for the column of another table, which keeps its name"
            raise error(message, position, "join with ON, or qualify the name")
        if reference.kind == "text":
            if text[slice(*span)].strip("'").lower() != self._old.lower():
                raise error(f"this text picks `{self._old}` by a pattern", position, "name the columns instead")
            name = text[slice(*span)].lower().replace(self._old.lower(), self._new)
        elif _IN_A_STRUCT.search(text, max(0, span[0] - 500), span[0]) and text[span[1] :].lstrip()[:1] in ",)":
            raise error(f"a struct's field gets its name from `{self._old}` here", position, "give the field a name")
        self.edits.replace(model.path, span, name)

    def _at_root(self, model: Model, root: Definition, name: str) -> None:
        place = root.identifier or root.item
        if not place.is_written:
            raise made_by_macro(model.path, model.text, place.span, f"`{self._old}`")
        keyword = "AS" if re.search(r"\bSELECT\b", model.text) else "as"
        if root.kind in ("alias", "list"):
            self.edits.replace(model.path, place.span, name)
        elif root.kind in ("name", "unnamed") and root.item.is_written:
            self.edits.replace(model.path, (root.item.span[1],) * 2, f" {keyword} {name}")
        elif root.kind == "star" and (items := self._written_out(model, root, f"{keyword} {name}")):
            self.edits.replace(model.path, *items)
        else:
            message = f"{model.name} does not name `{self._old}` itself, and an alias cannot be put in"
            raise error(message, Position.at(model.path, model.text, *place.span), "list the columns here first")

    def _written_out(self, model: Model, root: Definition, alias: str) -> tuple[tuple[int, int], str] | None:
        """Return a star's place, and its columns with the alias on the one to rename."""
        stars = written_out_stars(self._project, self._project.nodes[model.name]).items()
        for span, items in (each for each in stars if each[0][0] <= root.item.span[0] < each[0][1]):
            for start, end in self._alias_places(items, model.dialect):
                return span, f"{items[:start].rstrip()} {alias}{items[end:]}"
        return None

    def _alias_places(self, items: str, dialect: str) -> Iterator[tuple[int, int]]:
        tokens = code_tokens(items, dialect)
        brackets = closing_brackets(tokens).items()
        for at, token in enumerate(tokens):
            ends_item = at + 1 == len(tokens) or tokens[at + 1].word == ","
            if ends_item and token.unquoted.lower() == self._old.lower() and not any(a < at < b for a, b in brackets):
                yield tokens[at - 1].start if at and tokens[at - 1].word == "as" else token.end, token.end
