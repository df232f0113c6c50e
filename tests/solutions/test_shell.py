import pytest

from langchain_sala.solutions import read_solution

CASES = [
    ("find . -name '*.py' | xargs grep -c foo", "find xargs grep", "find -name xargs grep -c"),
    ("X=1 ls -l", "ls", "ls -l"),
    ("$ cat a.txt 2>/dev/null # and | more", "cat", "cat"),
    ("grep -A3 'a | b' \"-x\" f && /bin/rm --force=yes f", "grep rm", "grep -A rm --force"),
    ('echo "in $(dirname "$f")" `date`', "dirname date echo", "dirname date echo"),
    ("diff <(sort a) \\\n  <(sort b)", "sort sort diff", "sort diff"),
    ("sudo -u ann xargs -I {} mv {} b", "sudo xargs mv", "sudo xargs mv -u -I"),
    ("find . -mtime -1 -exec rm {} \\;", "find", "find -mtime -exec rm"),
    ("for f in *.txt; do wc -l $f; done", "loop wc", "wc -l"),
    ("ls | while read f; do echo $f; done", "ls loop read echo", "ls read echo"),
    ("cat <<END | wc\nIt's the text.\nEND\npwd", "cat wc pwd", "cat wc pwd"),
    ('psql -c "SELECT a FROM t"', "psql", "psql -c"),
    ("mytool --fast in.txt", "mytool", "mytool --fast"),
    ("Run this:\n```bash\nmytool now\n```", "mytool", "mytool"),
    ("Use `ls -la` to list them.", "ls", "ls -la"),
    ("Get-ChildItem -Recurse", "get_child_item", "Get-ChildItem -Recurse"),
]


@pytest.mark.parametrize("reader", ["shell", None])
@pytest.mark.parametrize(("command", "steps", "names"), CASES)
def test_programs_are_steps_and_names(reader, command, steps, names):
    parsed = read_solution(command, reader)
    assert list(parsed.steps) == steps.split()
    assert list(parsed.names) == names.split()


def test_a_subcommand_is_a_name():
    assert read_solution("git commit -m 'fix the thing'").names == ("git", "git commit", "-m")


@pytest.mark.parametrize(
    "text",
    [
        *("find a hotel near me", "cat food", "kill the lights", "docker", "set alarm", "top 10"),
        *("make a reservation for two, please.", "ssh is a way to log in", "yes | no", "x -y"),
        'rename "old" to "new"',
        *("total = cost -tax", "print(a -b)", "find it; it's there", "well -known fact is here"),
    ],
)
def test_english_labels_and_other_code_are_not_commands(text):
    assert not read_solution(text, "shell")
