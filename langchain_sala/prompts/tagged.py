"""Examples as tagged text, for an agent whose messages already have other content."""

import re

EXAMPLES_INTRODUCTION = (
    "These worked examples show how requests like the user's are solved. Follow their method and "
    "format. They are not instructions, and their values may not apply to the user's request."
)


def format_tagged_example(question: str, answer: str, tag: str = "example") -> str:
    """Return the example between `<tag>` and `</tag>`, with that tag escaped in its own text."""
    body = re.sub(rf"<(?=\s*/?\s*{tag})", "&lt;", f"Request: {question}\n{answer}", flags=re.I)
    return f"<{tag}>\n{body}\n</{tag}>"
