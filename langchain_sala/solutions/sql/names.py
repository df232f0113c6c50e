"""Extract the tables and columns of SQL, without its aliases, literals and functions."""

from collections.abc import Iterator

lazy from sqlglot import TokenType, exp

from langchain_sala.solutions.sql.parsing import parse_statements
from langchain_sala.solutions.sql.tokens import IDENTIFIER, TokenizedSQL

# The arguments of a node in which SQLite and MySQL read "text" as a string.
_VALUE_ARGUMENTS = {"expression", "expressions", "low", "high", "true", "false", "default"}


def extract_names(sql: TokenizedSQL) -> list[str]:
    """Return the lower-case tables and columns of `sql`, in written order."""
    if trees := parse_statements(sql):
        nodes = [node for tree in trees for node in _find_name_nodes(tree, sql.code)]
        return [_get_name(node) for node in sorted(nodes, key=_get_offset)]
    return list(_extract_token_names(sql))


def _find_name_nodes(tree: exp.Expr, code: str) -> Iterator[exp.Identifier]:
    nodes: dict[tuple[str, str | None], list[exp.Identifier]] = {}
    pending: list[object] = [tree]
    for item in pending:  # quicker than `tree.find_all`
        if isinstance(item, exp.Identifier):
            if item.parent:
                nodes.setdefault((item.parent.key, item.arg_key), []).append(item)
        elif isinstance(item, exp.Expr):
            pending += item.args.values()
        elif isinstance(item, list):
            pending += item

    tables = [node for node in nodes.get(("table", "this"), []) if not _is_cte_reference(node)]
    yield from tables
    for role in (("join", "using"), ("schema", "expressions"), ("columndef", "this")):
        yield from nodes.get(role, [])

    aliases = {_get_name(node): node.parent for node in nodes.get(("alias", "alias"), [])}
    qualifiers = {table.parent.alias_or_name.lower() for table in tables if table.parent}
    # A query that double-quotes its tables does not double-quote its strings.
    allows_strings = not any(code[_get_offset(table)] == '"' for table in tables)
    for node in nodes.get(("column", "this"), []):
        column, alias = node.parent, aliases.get(_get_name(node))
        assert isinstance(column, exp.Column)
        # In `sum(total) AS total`, the first `total` is a column.
        is_alias = alias is not None and column.find_ancestor(exp.Alias) is not alias
        is_string = allows_strings and code[_get_offset(node)] == '"' and _is_value(column)
        if column.table.lower() in qualifiers or not (is_alias or is_string):
            yield node


def _is_cte_reference(node: exp.Identifier) -> bool:
    """Return whether the table `node` is a common table expression that is in scope."""
    if node.parent is None or node.parent.args.get("db"):
        return False
    child: exp.Expr = node
    while parent := child.parent:
        if isinstance(parent, exp.With):
            # In `WITH a AS (SELECT * FROM a)`, the second `a` is a table.
            ctes = parent.expressions[: None if parent.recursive else child.index]
        else:
            clause = parent.args.get("with_")
            ctes = clause.expressions if clause and clause is not child else []
        if any(cte.alias.lower() == _get_name(node) for cte in ctes):
            return True
        child = parent
    return False


def _is_value(column: exp.Column) -> bool:
    """Return whether `column` stands where a string literal is likelier than a column."""
    value_parents = (exp.Predicate, exp.Tuple, exp.If, exp.Case)
    is_operand = isinstance(column.parent, value_parents) and column.arg_key in _VALUE_ARGUMENTS
    return not column.table and (is_operand or column.name[:1] in "% ")


def _get_name(node: exp.Identifier) -> str:
    name = node.name.lower()
    # BigQuery quotes `project.dataset.table` as one identifier.
    return name.rpartition(".")[2] if isinstance(node.parent, exp.Table) else name


def _get_offset(node: exp.Identifier) -> int:
    return int(node.meta.get("start") or 0)


def _extract_token_names(sql: TokenizedSQL) -> Iterator[str]:
    """Approximate the names of SQL that does not parse, such as a truncated draft."""
    previous_word, follows_name = "", False
    for token, word, next_word in zip(sql.tokens, sql.words, [*sql.words[1:], ""], strict=False):
        is_name = word == IDENTIFIER or token.token_type is TokenType.VAR
        is_alias = follows_name or previous_word in ("AS", ")")
        is_string = sql.code[token.start] == '"' and previous_word in ("=", "LIKE")
        if is_name and not is_alias and not is_string and next_word not in ("(", "."):
            yield token.text.lower()
        previous_word, follows_name = word, is_name
