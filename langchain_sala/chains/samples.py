"""The sample requests and responses that the built-in prompts show."""

from typing import NamedTuple

from langchain_sala.operations.catalogue import Catalogue


def format_input(question: str, solution: str) -> str:
    return f"Question: {question}" + (f"\nSolution: {solution}" if solution else "")


class Sample(NamedTuple):
    """A request and its response, valid if the catalogue has and lacks the given steps."""

    request: str
    response: str
    required_steps: tuple[str, ...] = ()
    missing_steps: tuple[str, ...] = ()

    def is_valid_for(self, catalogue: Catalogue) -> bool:
        has_required_steps = all(step in catalogue for step in self.required_steps)
        return has_required_steps and not any(step in catalogue for step in self.missing_steps)


# Without samples, a small model never answers NONE, and redefines `add` for each question.
SAMPLE_INDUCTIONS = (
    Sample(
        "Question: Ravi fills 4 trays with 6 buns each and sells 3. How many are left?\n"
        "Solution: 4 * 6 - 3 = 21",
        "NONE",
        required_steps=("arithmetic:multiply", "arithmetic:subtract"),
    ),
    Sample(
        "Question: Write Lena's greeting, 'good morning', in Morse code.",
        "Operation: encode\nFunction: Rewrite a text in another code or alphabet.",
        missing_steps=("encode",),
    ),
    Sample(
        "Question: How many red kites fly over the pier?",
        "NONE",
        required_steps=("select", "filter", "aggregate:count"),
    ),
    Sample(
        "Question: What is the sine of 30 degrees?\nSolution: sin(30) = 0.5",
        "Operation: sine\nFunction: Find the sine of an angle.",
        missing_steps=("sine",),
    ),
)
# The reason precedes the verdict, because a small model otherwise rationalizes a wrong verdict.
SAMPLE_VERDICTS = (
    Sample(
        "Candidate:\nhead_count: Find how many people are in a group.",
        "In the list, aggregate:count computes this. <1>",
        required_steps=("aggregate:count",),
    ),
    Sample(
        "Candidate:\nencode: Rewrite a text in another code or alphabet.",
        "Nothing in the list rewrites a text. <0>",
        missing_steps=("encode",),
    ),
    Sample(
        "Candidate:\nchange_due: Find the money that is returned after buying several items.",
        "In the list, arithmetic:multiply and arithmetic:subtract compute this. <1>",
        required_steps=("arithmetic:multiply", "arithmetic:subtract"),
    ),
)
_SOLVED_QUESTIONS = (
    ("How many red kites fly over the pier?", "", "select, filter, filter, aggregate:count"),
    ("Ida has 9 plums and eats 2. How many are left?", "9 - 2 = 7", "arithmetic:subtract"),
    (
        "Ravi fills 4 trays with 6 buns each and has 3 more. How many buns are there?",
        "",
        "arithmetic:multiply, arithmetic:add",
    ),
    (
        "Is the oldest bridge in Porto made of iron?",
        "",
        "select, project, superlative:max, boolean",
    ),
    (
        "8 boys and 7 girls form teams of 5. How many teams?",
        "(8 + 7) / 5 = 3",
        "arithmetic:add, arithmetic:divide",
    ),
    ("6 friends share 42 stamps. How many does each get?", "", "arithmetic:divide"),
    (
        "A shelf held 20 jars. Cal took 6 and put 2 back. How many are on it?",
        "20 - 6 + 2 = 16",
        "arithmetic:subtract, arithmetic:add",
    ),
    (
        "Uma saw 3 owls, 5 wrens and 4 larks. How many birds did she see?",
        "3 + 5 + 4 = 12",
        "arithmetic:add, arithmetic:add",
    ),
    (
        "A farm has 14 goats, 6 cows and 9 hens. By how many do the goats outnumber the hens?",
        "",
        "arithmetic:subtract",
    ),
)
SAMPLE_PARSES = tuple(
    Sample(format_input(question, solution), steps, required_steps=tuple(steps.split(", ")))
    for question, solution, steps in _SOLVED_QUESTIONS
)

# The paper shows each operation with a question and its program. These are our own.
ILLUSTRATIONS = {
    "select": ("List the ferries.", "SELECT['ferries']"),
    "filter": ("Which ferries sail at night?", "SELECT['ferries']; FILTER['#1', 'sail at night']"),
    "project": ("Who built the Vasa?", "SELECT['the Vasa']; PROJECT['builder', '#1']"),
    "aggregate": (
        "How many moons does Mars have?",
        "SELECT['Mars']; PROJECT['moons', '#1']; AGGREGATE['count', '#2']",
    ),
    "group": (
        "How many nurses work on each ward?",
        "SELECT['wards']; PROJECT['nurses', '#1']; GROUP['count', '#2', '#1']",
    ),
    "superlative": (
        "Which lake is the deepest?",
        "SELECT['lakes']; PROJECT['depth', '#1']; SUPERLATIVE['max', '#1', '#2']",
    ),
    "comparative": (
        "Which parcels weigh over 5 kg?",
        "SELECT['parcels']; PROJECT['weight', '#1']; COMPARATIVE['#1', '#2', 'over 5 kg']",
    ),
    "union": (
        "Name the cellists and the oboists.",
        "SELECT['cellists']; SELECT['oboists']; UNION['#1', '#2']",
    ),
    "intersection": (
        "Who plays both chess and go?",
        "SELECT['chess players']; SELECT['go players']; INTERSECTION['#1', '#2']",
    ),
    "discard": (
        "Which rooms have no window?",
        "SELECT['rooms']; FILTER['#1', 'with a window']; DISCARD['#1', '#2']",
    ),
    "sort": (
        "List the bridges by age.",
        "SELECT['bridges']; PROJECT['age', '#1']; SORT['#1', '#2']",
    ),
    "boolean": (
        "Is the kiosk's roof green?",
        "SELECT['kiosk']; PROJECT['roof', '#1']; BOOLEAN['#2', 'is green']",
    ),
    "arithmetic": (
        "Ida has 9 plums and eats 2. How many are left?",
        "SELECT['9 plums']; SELECT['2 eaten']; ARITHMETIC['difference', '#1', '#2']",
    ),
}
