"""Complete a follow-up question from the user's earlier questions, with no LLM call.

A pool's questions are self-contained, so they show what a self-contained question looks like in
its language and domain. A message is a follow-up if it differs from them as follow-ups do: it is
shorter, it starts with another word, or it has a word such as "those" that they do not use.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

from langchain_sala.examples.entry import Entry
from langchain_sala.examples.keys import Keys, check_question
from langchain_sala.examples.messages import extract_text
from langchain_sala.examples.values import get_value
from langchain_sala.limits import MAX_QUESTION_CHARS
from langchain_sala.utils.tokens import Question, tokenize

MAX_RECENT_QUESTIONS = 6
MAX_SAMPLE_QUESTIONS = 300
_MAX_SCORED_CHARS = 500

# These were chosen on the conversations that `benchmarks/follow_ups.py --tune` measures.
THRESHOLD = 1.0
FOLLOW_UP_LENGTH = 3.5
FOLLOW_UP_LENGTH_DEVIATION = 0.55
FOLLOW_UP_NEW_OPENING_RATE = 0.7
FOLLOW_UP_NEW_SHORT_WORD_RATE = 0.5
FOLLOW_UP_CUE_RATE = 0.12
MAX_LENGTH_SCORE = 3.0
MAX_PHRASE_SCORE = 2.0
REFERENCE_LENGTH_WEIGHT = 0.6

# What is assumed of self-contained questions, with the weight of `_PRIOR_COUNT` of them.
_PRIOR_COUNT = 10
_PRIOR_LENGTH, _PRIOR_LENGTH_DEVIATION = 6.0, 0.6
_PRIOR_CUE_RATE = 0.02
_PRIOR_OPENING_CUE_RATE = 0.005

# Cues are further evidence where a language has them. The other signals need no word list.
_OPENINGS_BY_LANGUAGE = {
    "en": "and, or, but, now, then, also, only, just, no, actually, what about, how about, what if",
    "es": "y, pero, ahora, solo, qué tal",
    "pt": "e, mas, agora, só, apenas",
    "fr": "et, mais, maintenant, seulement",
    "de": "und, aber, jetzt, nur, was ist mit",
    "it": "e, ma, ora, solo",
    "ru": "и, а, теперь, только",
    "zh": "那, 再, 只",
    "ja": "じゃあ, では",
}
_REFERENCES_BY_LANGUAGE = {
    "en": "it its they them their one ones those these that there same instead too",
    "es": "eso ese esa esos esas ellos ellas mismo allí",
    "pt": "isso esse essa esses deles delas mesmo",
    "fr": "ça cela ceux celles eux même",
    "de": "davon dort dessen deren dasselbe stattdessen",
    "it": "quelli quelle stesso invece",
    "ru": "их них него неё там тоже",
    "zh": "它 呢 其",
}
_OPENING_CUES = {
    tuple(tokenize(phrase)) for text in _OPENINGS_BY_LANGUAGE.values() for phrase in text.split(",")
}
_REFERRING_CUES = {word for text in _REFERENCES_BY_LANGUAGE.values() for word in tokenize(text)}


class RecentQuestions(tuple[str, ...]):
    """A query that consists of the text of the user's last messages, oldest first."""


class FollowUpDetector:
    """Tells follow-ups from self-contained questions.

    Args:
        questions: A sample of a pool's questions. With few, only clear cases are follow-ups.
    """

    def __init__(self, questions: Iterable[str]) -> None:
        # A recorded follow-up comes after the questions that it continues, on a line of its own.
        first_lines = (question.strip().partition("\n")[0] for question in questions)
        samples = list(filter(None, map(_split_words, first_lines)))
        self._total_count = len(samples) + _PRIOR_COUNT
        self._opening_counts = Counter(
            tuple(words[:length]) for words in samples for length in (1, 2, 3)[: len(words)]
        )
        self._word_counts = Counter(word for words in samples for word in words)
        self._bigram_counts = Counter(pair for words in samples for pair in pairwise([*words, ""]))
        # The Good-Turing estimate: a new event is as likely as those that were seen once.
        self._single_counts = Counter(
            word for (word, _), count in self._bigram_counts.items() if count == 1
        )
        single_count = sum(self._opening_counts[words[0],] == 1 for words in samples)
        prior_count = _PRIOR_COUNT * FOLLOW_UP_NEW_OPENING_RATE
        self._new_opening_rate = (single_count + prior_count) / self._total_count
        single_count = sum(
            count == 1 and _is_short(word) for word, count in self._word_counts.items()
        )
        prior_count = _PRIOR_COUNT * FOLLOW_UP_NEW_SHORT_WORD_RATE
        self._new_short_word_rate = (single_count + prior_count) / self._total_count
        lengths = [_compute_log_length(words) for words in samples]
        prior_lengths = [math.log(_PRIOR_LENGTH) + s * _PRIOR_LENGTH_DEVIATION for s in (-1, 1)]
        lengths += prior_lengths * (_PRIOR_COUNT // 2)
        self._mean_length = fmean(lengths)
        self._length_deviation = math.sqrt(fmean((x - self._mean_length) ** 2 for x in lengths))

    def complete_question(self, questions: Sequence[str]) -> str:
        """Return the last of `questions`, after the earlier ones that it needs, one a line."""
        start, first_index = len(questions) - 1, max(len(questions) - MAX_RECENT_QUESTIONS, 0)
        while start > first_index and self.compute_log_odds(questions[start]) > THRESHOLD:
            start -= 1
        return "\n".join(questions[start:])[-MAX_QUESTION_CHARS:]

    def compute_log_odds(self, question: str) -> float:
        """Return the log of how much likelier `question` is as a follow-up than self-contained.

        A follow-up omits a part ("and in Ohio?") or refers to one ("what is its capital?").
        """
        if not (words := _split_words(question)):
            return math.inf
        length_score = self._score_length(words)
        omission_score = length_score + self._score_opening(words) + self._score_phrases(words)
        reference_score = max(self._score_references(words), self._score_short_words(words))
        return max(omission_score, reference_score + REFERENCE_LENGTH_WEIGHT * length_score)

    def _score_length(self, words: Sequence[str]) -> float:
        length = _compute_log_length(words)
        follow_up_mean = math.log(FOLLOW_UP_LENGTH)
        score = _compute_log_density(length, follow_up_mean, FOLLOW_UP_LENGTH_DEVIATION)
        score -= _compute_log_density(length, self._mean_length, self._length_deviation)
        return min(score, MAX_LENGTH_SCORE)

    def _score_opening(self, words: Sequence[str]) -> float:
        if cues := _OPENING_CUES & {tuple(words[:length]) for length in (1, 2, 3)}:
            count = min(self._opening_counts[cue] for cue in cues)
            return self._score_cue(count + _PRIOR_COUNT * _PRIOR_OPENING_CUE_RATE)
        if self._opening_counts[words[0],]:
            return math.log((1 - FOLLOW_UP_NEW_OPENING_RATE) / (1 - self._new_opening_rate))
        return math.log(FOLLOW_UP_NEW_OPENING_RATE / self._new_opening_rate)

    def _score_phrases(self, words: Sequence[str]) -> float:
        """Score the common word whose next word is most unexpected, as in "how many in"."""
        scores = (
            math.log(self._word_counts[word] / (self._single_counts[word] + 1))
            for word, next_word in pairwise([*words, ""])
            if self._word_counts[word]
            and (self._word_counts[next_word] or not next_word)  # An unknown word is just a value.
            and not self._bigram_counts[word, next_word]
        )
        return min(max([0, *scores]), MAX_PHRASE_SCORE)

    def _score_references(self, words: Sequence[str]) -> float:
        """Score the rarest referring word, unless it starts a phrase that recurs in the pool."""
        counts = [
            self._single_counts[word]
            for word, next_word in pairwise([*words, ""])
            if word in _REFERRING_CUES and self._bigram_counts[word, next_word] <= 1
        ]
        return (
            self._score_cue(min(counts) + _PRIOR_COUNT * _PRIOR_CUE_RATE) if counts else -math.inf
        )

    def _score_short_words(self, words: Sequence[str]) -> float:
        """Score a short word that the pool lacks, which in any language is often a pronoun."""
        if any(_is_short(word) and not self._word_counts[word] for word in words):
            return math.log(FOLLOW_UP_NEW_SHORT_WORD_RATE / self._new_short_word_rate)
        return -math.inf

    def _score_cue(self, pool_count: float) -> float:
        return math.log(FOLLOW_UP_CUE_RATE * self._total_count / pool_count)


def get_query_question(
    query: Any, keys: Keys, get_detector: Callable[[], FollowUpDetector]
) -> Question:
    """Return what to select by: the question in `query`, completed if it is a follow-up.

    Args:
        query: A question, a list of messages, `RecentQuestions` or a prompt's variables.
        get_detector: Called only if `query` has earlier questions.
    """
    if isinstance(query, str):
        return Question.from_text(check_question(query))
    if isinstance(query, RecentQuestions):
        text = get_detector().complete_question(query) if query[1:] else query[0]
        return Question.from_text(check_question(text), is_follow_up=text != query[-1])
    variables = query if isinstance(query, Mapping) else {keys.main_key: query}
    if earlier_questions := keys.get_earlier_questions(variables):
        parts = keys.get_query_parts(variables)
        question = extract_text(parts.get(keys.main_key))
        completed = get_detector().complete_question([*earlier_questions, question])
        if question.strip() and completed != question:
            text = keys.get_query_text({**parts, keys.main_key: completed})
            return Question.from_text(text, is_follow_up=True)
    return Question.from_text(keys.get_query_text(variables))


def create_detector(entries: Sequence[Entry], keys: Keys) -> FollowUpDetector:
    """Return a detector for an evenly spaced sample of `entries`, less any passage or schema."""
    sample = entries[:: len(entries) // MAX_SAMPLE_QUESTIONS + 1]
    values = (get_value(entry.example, keys.main_key) for entry in sample)
    return FollowUpDetector(
        value if isinstance(value, str) else entry.question
        for entry, value in zip(sample, values, strict=True)
    )


def _split_words(text: str) -> list[str]:
    return [token for token in tokenize(text[:_MAX_SCORED_CHARS]) if token[0].isalnum()]


def _is_short(word: str) -> bool:
    return len(word) <= 3 and word.isalpha()


def _compute_log_length(words: Sequence[str]) -> float:
    """In a script with no spaces, each character is a token, and about two make a word."""
    return math.log(sum(0.5 if len(word) == 1 and word > "\u0dff" else 1 for word in words))


def _compute_log_density(value: float, mean: float, deviation: float) -> float:
    """Return the log density of a normal distribution, less its constant term."""
    return -(((value - mean) / deviation) ** 2) / 2 - math.log(deviation)
