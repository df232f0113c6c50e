import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langchain_sala.solutions import READERS, read_solution
from langchain_sala.solutions.arithmetic import evaluate_last_expression

OPERATOR_NAMES = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    "^": "power",
    "√": "root",
    "%": "modulo",
}


def create_steps(operators):
    return tuple(f"arithmetic:{OPERATOR_NAMES[operator]}" for operator in operators)


EQUATIONS = [
    ("6 - (2 + 3) = 1", "+-"),
    ("8*2+4*5+12*4=84", "**+*+"),
    ("-14+-8+1=-21", "++"),
    ("x=(11-1)*2", "-*"),
    ("X = 3.0 + 4.0", "+"),
    ("x=10/2", "/"),
    ("x=3-10", "-"),
    ("x=2^3+1", "^+"),
    ("x=80*(1-25%)", "-*"),
    ("x=[(4+2)*3]/9", "+*/"),
    ("7+2=9 (apples)", "+"),
    ("( 76.0 - 25.0 )", "-"),
    ("76-25", "-"),
    ("number0 * (number1 + number2)", "+*"),
    ("2(3 + 4) = 14", "+*"),
    ("17 % 5 = 2", "%"),
    ("17 mod 5 = 2", "%"),
    ("5² + √16 = 29", "^√+"),
    ("sqrt(9 + 16) = 5", "+√"),
    ("1½ × 4 = 6", "*"),
    ("1 1/2 * 4 = 6", "*"),
    ("1/0 = 5", "/"),
    ("9^9^9^9 = 1", "^^^"),
    ("+ number0 number1", "+"),
    ("* - number0 number1 / 4 2", "-/*"),
    ("(+ 1 (* 2 3))", "*+"),
    ("3 4 + 2 *", "+*"),
    ("（１２＋８）÷４＝５", "+/"),
    ("一共有12×3=36（个），还剩36－10＝26（个）。", "*-"),
    ("5个加3个等于8个", "+"),
    ("Всего 3 яблока + 4 груши = 7", "+"),
]
PROSE = [
    ("Iris has 3 uncles + 4 aunts = 7 guests.", "+"),
    ("They cost $2 x 2 = $4.", "*"),
    ("3x4=12", "*"),
    ("640 sq. ft. - 80 sq. ft. = 560 sq. ft.", "-"),
    ("It is 2 x the width of 3 feet = 6 feet.", "*"),
    ("$1,200.50 − $200 = $1,000.50", "-"),
    ("20% of 50 = 10", "*"),
    ("1/2 * 8 = 4", "/*"),
    ("2/3 of 9 = 6", "/*"),
    ("14 pieces/house * 60 houses = 840 pieces", "*"),
    ("$5/h * 3 h = $15", "*"),
    ("4m * 5m = 20 m^2", "*"),
    ("3 (red) + 4 (blue) = 7", "+"),
    ("For an 8-hour shift on 2021-03-04 she gets 8 * 18 = 144.", "*"),
    ("He hit 2/5 of them and so 3 + 4 = 7", "+"),
    ("2 * 3 + 4 = 6 + 4 = 10", "*+"),
    ("3 + 4 = 7 * 2 = 14", "+*"),
    ("1 - 0.75 = 1/4", "-"),
    ("p + q = 3 + 4 = 7", "+"),
    ("Total = price * count = 3 * 4 = 12", "*"),
    ("First 2 + 3 = 5 and then 10 - 5 = 5", "+-"),
    ("2x + 3 = 11\n2x = 8\nx = 8 / 2 = 4", "*+*/"),
    ("12 divided by 4 equals 3, and 3 times .5 is 1.5", "/*"),
    ("9 - 4 leaves 5 pears", "-"),
    ("She has 3 + 4 pears.", "+"),
    ("1. **Cost**: 3 * 4 = **12**\n- 12 - 2 = 10", "*-"),
    ("Speed = 60 * 5/18 = 50/3 m/sec\nLength = 50/3 * 9 = 150 m\nAnswer : D", "*//*"),
    ("S.I. = Rs. 500 - Rs. 350 = Rs. 150 => rate = 150 / 3 = 50", "-/"),
    ("Half is 48/2 = <<48/2=24>>24.\nThen 48+24 = <<48+24=72>>72.\n#### 72", "/+"),
    ("She has 3 + 5 = <<8=8>>8.", "+"),
    (["2 + 3 = 5", "5 * 2 = 10"], "+*"),
    ([{"role": "user", "content": "1 + 1?"}, {"role": "assistant", "content": "2*1=2"}], "*"),
]
LATEX = [
    (r"$\frac{3 + 5}{2} \times 4 = \boxed{16}$", "+/*"),
    (r"\[ \left( 2 + 3 \right) \cdot 4 \div 2 = 10 \]", "+*/"),
    (r"$\sqrt{3^2 + 4^{2}} = 5$", "^^+√"),
    (r"$\dfrac12 + \frac{1}{4} = \boxed{\frac{3}{4}}$", "//+"),
    (r"$2\frac{1}{2} \times 4 = 10$", "*"),
    (r"$5 \text{ km} \times 1{,}000 = 5{,}000 \text{ m}$", "*"),
    (r"$20\% \times \$50 = \$10$", "*"),
    (r"$2\sqrt{9} = 6$", "√*"),
    ("\\begin{align*} y &= 2 \\cdot 3 + 1 \\\\\n &= 6 + 1 \\\\ &= 7 \\end{align*}", "*+"),
]


@pytest.mark.parametrize("reader", ["arithmetic", "mixed"])
@pytest.mark.parametrize(("solution", "operators"), EQUATIONS + PROSE + LATEX)
def test_operators_are_read_in_the_order_they_apply(reader, solution, operators):
    assert READERS[reader](solution) == create_steps(operators)


@pytest.mark.parametrize(
    "text",
    [
        *("2021-03-04", "12/25/2020", "1990-1995", "555-123-4567", "(555) 123-4567", "-5", "8 = 8"),
        *("well-known", "(E) mall", "A/B", "N/A", "C++", "T-34", "Lisbon (Portugal)", "10:30"),
        "date = 2021-03-04",
        "The pages = 10-20",
        "The war ran from 1939 - 1945, and the score was 3-1.",
        "The Ford F-350 is 6 m long.",
        "Call +1 555-123-4567 any time, 24/7.",
        "Select the best option from the list.",
        "See https://example.com/1/2?a=3+4",
    ],
)
@pytest.mark.parametrize("reader", ["arithmetic", "sql", "program", "tools", "mixed"])
def test_dates_ranges_and_hyphens_have_no_steps(reader, text):
    assert READERS[reader](text) == ()


MATHS = [
    ("h(x) = x + 6", "add"),
    ("f(g(2)) = f(5) = 5^2 + 1 = 26", "power add"),
    ("x(x + 1) = 6", "add multiply"),
    ("12 : 4 = 3", "divide"),
    ("Step 1: 4 + 3 = 7", "add"),
    ("Day 4:2(50+220)=540", "add multiply"),
    ("The ratio is 3 : 4 = 6 : 8", ""),
    ("4! = 24", "factorial"),
    ("5!/(3!2!) = 10", "factorial factorial factorial multiply divide"),
    ("She has 3 * 8 = 24!", "multiply"),
    (r"\binom{5}{2}", "binomial"),
    (r"There are ${5 \choose 2} = 10$ ways.", "binomial"),
    (r"\log_2 8 = 3", "log"),
    (r"\gcd(12, 18) = 6", "gcd"),
    (r"So $\operatorname{lcm}(4,6)=12$ days.", "lcm"),
    (r"\sin^2 x + 2\cos x = 1", "sin power cos multiply add"),
    (r"\lfloor 7/2 \rfloor = 3", "divide floor"),
    ("|x - 3| = 5", "subtract abs"),
    ("2x + 3 < 11", "multiply add comparative"),
    (r"We need $x^2 \ge 4$, so $x \le -2$.", "power comparative comparative"),
    ("<b>4</b> -> 5", ""),
    (r"\sum_{k=1}^{10} k = 55", "sum"),
    (r"\sum_{k=1}^{n} k^2 + 1", "power sum add"),
    (r"\int_0^1 x^2 \, dx = \frac{1}{3}", "power integral"),
]


@pytest.mark.parametrize("reader", ["arithmetic", "mixed"])
@pytest.mark.parametrize(("solution", "expected"), MATHS)
def test_competition_maths(reader, solution, expected):
    assert [step.split(":")[-1] for step in READERS[reader](solution)] == expected.split()


@pytest.mark.parametrize("text", ["[a-z]+[0-9]*", r"^\d{3}-\d{4}$", "X=1 ls -l"])
def test_patterns_and_commands_are_not_arithmetic(text):
    assert READERS["arithmetic"](text) == ()
    assert read_solution(text).steps in ((), ("ls",))


def test_calculator_notes_take_precedence_over_prose():
    assert READERS["arithmetic"]("<<24/6=4>>4 digits, so 4 + 6 = 10.") == create_steps("/")


def create_branch_strategy(children):
    return st.tuples(st.sampled_from("+-*/"), children, children)


def make_leaves_distinct(tree, numbers):
    """Make the leaves differ, since a formula's repeated call is no step."""
    if isinstance(tree, int):
        return tree * 20 + next(numbers)
    return (tree[0], make_leaves_distinct(tree[1], numbers), make_leaves_distinct(tree[2], numbers))


TREES = create_branch_strategy(
    st.recursive(st.integers(1, 49), create_branch_strategy, max_leaves=6)
).map(lambda tree: make_leaves_distinct(tree, itertools.count()))


def format_tree(tree, format_node):
    if isinstance(tree, int):
        return str(tree)
    operator, left, right = tree
    return format_node(operator, format_tree(left, format_node), format_tree(right, format_node))


def format_latex(operator, a, b):
    if operator == "/":
        return rf"\frac{{{a}}}{{{b}}}"
    return r"\left({} {} {}\right)".format(a, operator.replace("*", r"\times"), b)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(TREES)
def test_expression_has_the_same_steps_in_every_notation(tree):
    postfix = format_tree(tree, lambda operator, a, b: f"{a} {b} {operator}")
    infix = format_tree(tree, lambda operator, a, b: f"({a} {operator} {b})")
    notations = [
        postfix,
        infix,
        f"x={infix.replace(' ', '')}",
        f"So she has {infix} = 7 pears.",
        f"<<{infix}=7>>",
        infix.translate(str.maketrans("()+-*/", "（）＋－×÷")),
        f"def solution():\n    return {infix}",
        f"${format_tree(tree, format_latex)} = 7$",
        format_tree(tree, lambda operator, a, b: f"{operator} {a} {b}"),
        format_tree(tree, lambda operator, a, b: f"{OPERATOR_NAMES[operator]}({a}, {b})"),
    ]
    expected = create_steps(word for word in postfix.split() if word in OPERATOR_NAMES)
    for text in notations:
        assert READERS["mixed"](text) == expected, text


@pytest.mark.parametrize(
    ("text", "expected"), [("1 + 1 = 2. So 3 × 4 = 13", 12), (r"\frac{1}{4}", 0.25), ("12", None)]
)
def test_last_expression_is_evaluated_regardless_of_its_stated_result(text, expected):
    assert evaluate_last_expression(text) == expected
