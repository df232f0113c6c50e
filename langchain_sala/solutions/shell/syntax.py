"""Split a shell script into its commands.

`shlex` neither finds the commands in `$(...)` nor distinguishes `'|'` from a pipe.
"""

import re
from dataclasses import dataclass, field

from langchain_sala.solutions.data import check_nesting

Command = list[str]
"""Its words as written, quotes included, without redirections."""

_SUBSTITUTED = "$_"
_NOT_A_SUBSTITUTION = r"\$\(\((?:[^()]|\([^()]*+\))*+\)\)|\$\{[^{}]*+\}"
_TOKEN = re.compile(
    rf"""(?P<space>[^\S\n]++|\\\r?\n|(?<!\S)\#.*+)
      | (?P<text>{_NOT_A_SUBSTITUTION}|\$'(?:[^'\\]|\\.)*+'|'[^']*+'|\\.?|<\w[\w-]*+>)
      | (?P<open>[$<>]\(|`)
      | (?P<heredoc><<-?\ *+['"]?(?P<marker>\w++)['"]?)
      | (?P<redirect>(?<![^\s;|])\d[<>]++&?|&?[<>]++&?)
      | (?P<end>[|&;\n()])
      | (?P<quote>")
      | (?P<plain>[^\s|&;()<>'"`\\$]++|\$)""",
    re.VERBOSE,
)
_QUOTED_TOKEN = re.compile(
    rf"""(?P<text>{_NOT_A_SUBSTITUTION}|[^"`\\$]++|\\(?s:.)|\$(?!\())
      | (?P<open>\$\(|`)
      | (?P<quote>")""",
    re.VERBOSE,
)


@dataclass
class _Script:
    """The parser's state within the script or one command substitution."""

    terminator: str = ""
    words: list[str] = field(default_factory=list)
    word_parts: list[str] = field(default_factory=list)
    in_quotes: bool = False
    is_redirected: bool = False
    open_brackets: int = 0

    def end_word(self) -> None:
        if self.word_parts:
            if not self.is_redirected:
                self.words.append("".join(self.word_parts))
            self.word_parts, self.is_redirected = [], False

    def end_command(self) -> Command:
        self.end_word()
        command, self.words = self.words, []
        return command


def split_commands(code: str) -> list[Command]:
    """Return the commands of `code` in execution order, or `[]` if it has a syntax error."""
    commands = []
    scripts = [_Script()]
    offset = 0
    heredoc_marker = ""
    while offset < len(code):
        script = scripts[-1]
        token = (_QUOTED_TOKEN if script.in_quotes else _TOKEN).match(code, offset)
        if token is None:
            return []
        kind, text, offset = token.lastgroup, token[0], token.end()
        if text == script.terminator and not script.open_brackets and not script.in_quotes:
            commands.append(scripts.pop().end_command())
        elif kind == "open":
            script.word_parts.append(_SUBSTITUTED)
            scripts.append(_Script("`" if text == "`" else ")"))
            check_nesting(len(scripts) - 1)
        elif kind == "end":
            if text == "(" and _is_call(script, code, offset):
                return []
            command = script.end_command()
            # With no bracket open, `)` ends a pattern of `case`.
            if text != ")" or script.open_brackets:
                commands.append(command)
                script.open_brackets += {"(": 1, ")": -1}.get(text, 0)
            if text == "\n" and heredoc_marker:
                offset, heredoc_marker = _find_heredoc_end(heredoc_marker, code, offset), ""
        elif kind in ("space", "redirect", "heredoc"):
            script.end_word()
            script.is_redirected |= kind == "redirect"
            heredoc_marker = token["marker"] or heredoc_marker
        else:
            script.word_parts.append(text)
            script.in_quotes ^= kind == "quote"
    if len(scripts) > 1 or scripts[0].in_quotes:
        return []
    return list(filter(None, [*commands, scripts[0].end_command()]))


def _is_call(script: _Script, code: str, offset: int) -> bool:
    """Return True for `print(x)`, but not for the shell's `name()`, `list=(a b)` or `!(a)`."""
    return (
        bool(script.word_parts)
        and script.word_parts[-1][-1].isalnum()
        and not code.startswith(")", offset)
    )


def _find_heredoc_end(marker: str, code: str, offset: int) -> int:
    end = re.compile(rf"^\t*+{marker}\r?$", re.MULTILINE).search(code, offset)
    return end.end() if end else len(code)
