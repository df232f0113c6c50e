"""Read shell commands. Each program in a pipeline is a step; programs and flags are names."""

import re
import string
from collections.abc import Iterator

from langchain_sala.solutions import general
from langchain_sala.solutions.base import Confidence, ParsedSolution, Solution, convert_to_step
from langchain_sala.solutions.data import create_word_set
from langchain_sala.solutions.shell import programs
from langchain_sala.solutions.shell.syntax import Command, split_commands

_SHELL_FENCE = re.compile(r"```(?:bash|sh|shell|zsh)\s")
_PROMPT = re.compile(r"^[ \t]*+\$ (?=[a-z./])", re.MULTILINE)
_INLINE_CODE = re.compile(r"`([^`\n]++)`")
_SCRIPT_START = re.compile(r"\s*+(?:[#$({`~./a-z]|\w++=|[A-Z][a-z]++-[A-Z])")
_DETECTION_PATTERN = re.compile(r"\s--?[A-Za-z]|\$[({]|[|`;&]|^\s*+(?:[#$]|[~.]*+/|\w++=\S*+ )")
_PROGRAM = re.compile(r"(?:[\w.~${}-]*+/)*+([a-z][\w.+-]{0,60}+|[A-Z][a-z]++-[A-Z]\w{1,60}+|7z)")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*+\+?=")
# A number that is joined to a one-letter flag, as in `-n1`, is its value.
_FLAG = re.compile(r"-[A-Za-z](?=\d)|--?[A-Za-z][\w-]*+")
_SHELL_WORD = re.compile(r"""[-+]\w|\.\.?$|\.\w|\.{0,2}/|[~'"]|.*(?:\$\D|[*=]|/$|\w\.[a-z])""")
_KEYWORDS = create_word_set("if then else elif fi do done esac while until ! { }")
_LOOPS = create_word_set("for while until")
_FIND_ACTIONS = create_word_set("-exec -execdir -ok -okdir")
_PROSE_WORDS = create_word_set("""
    an and are as at be by can for from how in into is it means my not of on or please should that
    a i the this to used was what will with you your
""")
_NOT_ARGUMENTS = _PROSE_WORDS | set("=+*")


def estimate_confidence(solution: Solution) -> Confidence:
    text = solution.text
    if not _SCRIPT_START.match(text):
        return Confidence.MEDIUM if "`" in text else Confidence.NONE
    if text.split(maxsplit=1)[0] in programs.CATALOGUE or _SHELL_FENCE.search(text):
        return Confidence.CERTAIN
    if general.QUERY_STAGE.search(text):
        return Confidence.LOW
    return Confidence.HIGH if _DETECTION_PATTERN.search(text) else Confidence.NONE


def parse_solution(solution: Solution) -> ParsedSolution:
    is_declared_shell = bool(_SHELL_FENCE.search(solution.text)) and len(solution.blocks) == 1
    parsed = ParsedSolution.concatenate(
        _parse_script(block, is_declared_shell) for block in solution.blocks
    )
    if parsed or "```" in solution.text:
        return parsed
    return ParsedSolution.concatenate(
        _parse_script(code, False) for code in _INLINE_CODE.findall(solution.text)
    )


def _parse_script(code: str, is_declared_shell: bool) -> ParsedSolution:
    is_declared_shell |= code.startswith("#!") and code.partition("\n")[0].rstrip().endswith("sh")
    commands = split_commands(_PROMPT.sub("", code))
    if not is_declared_shell and not _is_shell(list(filter(None, map(_strip_prefix, commands)))):
        return ParsedSolution()
    return ParsedSolution.concatenate(map(_parse_command, commands))


def _strip_prefix(command: Command) -> Command:
    """Remove the words before the program, such as `then`, `do` or `NAME=value`."""
    for index, word in enumerate(command):
        following = command[index + 2 : index + 3]
        if word in ("for", "case", "function") and following in ([], ["in"], ["{"]):
            break
        if word not in _KEYWORDS and not _ASSIGNMENT.match(word):
            return command[index:]
    return []


def _get_program(word: str) -> str:
    match = _PROGRAM.fullmatch({"[": "test", "[[": "test", ".": "source"}.get(word, word))
    return match[1] if match else ""


def _is_shell(commands: list[Command]) -> bool:
    """Return whether all `commands` are plausible, and at least one is unambiguous."""
    if not all(map(_is_plausible_command, commands)):
        return False
    names = [_get_program(command[0]) for command in commands]
    known_programs = [name for name in names if name in programs.CATALOGUE]
    is_pipeline = len(known_programs) > 1 and not programs.UNAMBIGUOUS.isdisjoint(known_programs)
    return is_pipeline or any(map(_is_unambiguous_command, commands))


def _is_plausible_command(command: Command) -> bool:
    program, arguments = _get_program(command[0]), command[1:]
    if not program:
        return command[0].lstrip('"').startswith("$")
    if program in ("echo", "printf"):
        return True
    prose_word_count = sum(word in _PROSE_WORDS for word in arguments)
    if program in programs.CATALOGUE:
        prose_word_count -= sum(bool(_FLAG.match(word)) for word in arguments)
    ends_sentence = command[-1][-1] in ".?!" and command[-1][:-1].isalpha()
    return prose_word_count + ends_sentence < 2 and arguments[:1] not in (["="], ["+="], ["is"])


def _is_unambiguous_command(command: Command) -> bool:
    program, arguments = _get_program(command[0]), command[1:]
    if program in programs.AMBIGUOUS_IN_LABELS:
        is_wrapper = program == "sudo" and not programs.CATALOGUE.isdisjoint(arguments[:1])
        return is_wrapper or arguments == ["aux"] or not all(map(str.isalnum, arguments))
    if program in programs.UNAMBIGUOUS:
        # With no argument, `grep` or `rsync` is as likely to be a label.
        return bool(arguments) or program in ("ls", "pwd", "whoami")
    if _get_subcommand(command) or command[0].startswith(("./", "~/")):
        return True
    flags = [word for word in arguments if _FLAG.match(word)]
    if program not in programs.CATALOGUE:
        # `x -y` and `cost -tax` are subtractions.
        return len(program) > 1 and bool(flags) and _NOT_ARGUMENTS.isdisjoint(arguments)
    shell_word_count = sum(bool(_SHELL_WORD.match(word)) for word in arguments)
    return bool(flags) or (
        0 < len(arguments) <= 2 * shell_word_count and _PROSE_WORDS.isdisjoint(arguments)
    )


def _get_subcommand(command: Command) -> str:
    has_subcommands = command[0] in programs.WITH_SUBCOMMANDS and len(command) > 1
    return " ".join(command[:2]) if has_subcommands and command[1] in programs.SUBCOMMANDS else ""


def _parse_command(command: Command) -> ParsedSolution:
    first_word = command[1] if command[0] in _KEYWORDS - _LOOPS and command[1:] else command[0]
    steps = ["loop"] if first_word in _LOOPS else []
    names = []
    for invocation in _iter_invocations(_strip_prefix(command)):
        if program := _get_program(invocation[0]):
            steps.append(convert_to_step(program))
            names += [program, _get_subcommand(invocation)]
    for before, word in zip(["", *command], command, strict=False):
        if flag := _FLAG.match(word):
            names.append(flag[0])
        elif before in _FIND_ACTIONS:
            names.append(_get_program(word))
    return ParsedSolution.create(steps, names)


def _iter_invocations(command: Command) -> Iterator[Command]:
    """Yield the first two words of `sudo xargs -n 1 rm`, of `xargs -n 1 rm` and of `rm`."""
    value_flags: list[str] = []
    for index, word in enumerate(command):
        is_option = word[0] in "-" + string.digits or _ASSIGNMENT.match(word)
        if index and (is_option or command[index - 1] in value_flags):
            continue
        yield command[index : index + 2]
        if word not in programs.WRAPPERS:
            return
        value_flags = programs.WRAPPERS[word].split()
