"""Describe each token of a reference solution, and how a shot supports or contradicts it."""

import re
from collections import Counter
from itertools import batched

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.weights.margins import END_OF_TURN, load_tokenizer

VALUE, PADDING, MAX_EDIT_COST, START_MATCH_LENGTH = -1, -2, 30, 6
MIN_COPY_RATE = 0.7


def find_words(text):
    return re.findall(r"[^\W_]+", text.lower())


class PoolFeatures:
    """The surrogate's inputs for one pool.

    Attributes:
        token_ids: Each solution's tokens.
        masked_ids: The same, with each run of tokens from the question replaced by one `VALUE`.
        masked_positions: Each token's position in `masked_ids`.
        token_features: For each solution, a row for each token.
    """

    def __init__(self, examples, vectors):
        self._examples, self._pairs = examples, {}
        self._question_words = [set(find_words(example["question"])) for example in examples]
        used = [set(re.findall(r"\w+", example["answer"].lower())) for example in examples]
        self._use_counts = Counter(word for words in used for word in words)
        copied = map(set.intersection, used, self._question_words, strict=True)
        self._copy_counts = Counter(word for words in copied for word in words)
        answers = [example["answer"] + END_OF_TURN for example in examples]
        encoded = load_tokenizer()(answers, add_special_tokens=False, return_offsets_mapping=True)
        self.token_ids = encoded.input_ids
        self.ngram_counts = Counter(
            ngram[start:end]
            for index in range(len(examples))
            for ngram in self.list_trigrams(index)
            for start, end in ((0, 3), (0, 2), (1, 3), (2, 3))
        )
        self.token_features = list(
            map(self._describe_tokens, range(len(answers)), encoded.offset_mapping, strict=True)
        )
        self.masked_ids, self.masked_positions = [], []
        for ids, features in zip(self.token_ids, self.token_features, strict=True):
            is_start = features[:, 1] == 0
            self.masked_ids.append(np.where(features[:, 0], VALUE, ids)[is_start].tolist())
            self.masked_positions.append(is_start.cumsum() - 1)
        self._similarities = self._compute_similarities(vectors)

    def list_trigrams(self, index):
        """Return each token of a solution with the two before it."""
        ids = self.token_ids[index]
        return list(zip([0, 0, *ids], [0, *ids], ids, strict=False))

    def describe_pairs(self, pairs):
        """Return, for each (example, shot), its tokens' features and the shot's rival tokens."""
        missing = sorted(set(pairs) - self._pairs.keys(), key=lambda p: len(self.token_ids[p[0]]))
        for batch in batched(missing, 256, strict=False):
            raw, rivals = align_tokens(self.token_ids, batch)
            masked, _ = align_tokens(self.masked_ids, batch)
            for row, (index, shot) in enumerate(batch):
                positions = self.masked_positions[index]
                count = len(positions)
                logs = np.log1p(np.hstack((raw[row, :count], masked[row, positions]))) / 2
                columns = (
                    logs,
                    np.tanh(2 * (logs[:, ::2] - logs[:, 1::2])),
                    logs[:, ::4] > 0,
                    rivals[row, :count, None] < 0,
                    self._similarities[index, shot][None].repeat(count, 0),
                )
                self._pairs[index, shot] = np.hstack(columns, dtype="f2"), rivals[row, :count]
        return [self._pairs[pair] for pair in pairs]

    def _is_value(self, word):
        return self._copy_counts[word] >= MIN_COPY_RATE * self._use_counts[word] > 0

    def _describe_tokens(self, index, offsets):
        question, answer = self._examples[index].values()
        words, counts = self._question_words[index], self.ngram_counts
        stems, flags = {word[:4] for word in words}, np.zeros((3, offsets[-1][1]), bool)
        for match in re.finditer(r"\w+", answer):
            word = match[0].lower()
            flags[0, slice(*match.span())] = word in words and self._is_value(word)
        for match in re.finditer(r"[^\W_]+", answer):
            word = match[0].lower()
            flags[1:, slice(*match.span())] = [[word in words], [word[:4] in stems]]
        rows, follows_value = [], False
        for trigram, (start, end) in zip(self.list_trigrams(index), offsets, strict=True):
            is_value, *is_mentioned = flags[:, start:end].any(axis=1)
            text = answer[start:end].strip()
            rows.append([
                is_value, is_value and follows_value, follows_value, *is_mentioned,
                text in question, text.isalpha(), text.isdigit(), start == 0, start == len(answer),
                answer[max(start - 1, 0) : start + 1].isalnum(), np.log1p(len(rows)) / 3,
                np.log(counts[trigram[2:]]) / 4, np.log(counts[trigram[1:]]) / 4,
                np.log(counts[trigram[:2]]) / 4, (counts[trigram] - 1) / counts[trigram[:2]],
                np.log(len(question)) / 3 - 1,
            ])  # fmt: skip
            follows_value = is_value
        return np.array(rows, "f4")

    def _compute_similarities(self, vectors):
        """Return several measures for each pair of examples."""
        questions = [example["question"] for example in self._examples]
        outlines = [
            " ".join(
                "V" if self._is_value(word) and self._use_counts[word] < 15 else word
                for word in find_words(question)
            )
            for question in questions
        ]
        matrices = (
            TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5)).fit_transform(questions),
            TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2)).fit_transform(outlines),
        )
        shared = np.array(
            [[len(a & b) for b in self._question_words] for a in self._question_words]
        )
        lengths = np.log([len(question) for question in questions])
        first_words = np.array([question.lower().split()[0] for question in questions])
        templates = np.array([hash(tuple(ids)) for ids in self.masked_ids])
        measures = (
            vectors @ vectors.T,
            *((matrix @ matrix.T).toarray() for matrix in matrices),
            shared / shared.diagonal(),
            shared / shared.diagonal()[:, None],
            lengths[:, None] - lengths,
            first_words[:, None] == first_words,
            templates[:, None] == templates,
        )
        return np.stack(measures, axis=-1)


def pad_rows(rows):
    width = max(map(len, rows))
    return np.array([row + [PADDING] * (width - len(row)) for row in rows], np.int32)


def align_tokens(sequences, pairs):
    """Match each prefix of a solution with the prefixes of a shot, for a batch of pairs.

    Returns:
        For each token: the longest common suffix, and the least edit distance, each among the
        shot's prefixes that go on with that token and among those that go on with another. Then
        the rival, which is the other token if its prefix is the nearer, or else -1.
    """
    solutions, shots = (pad_rows([sequences[pair[side]] for pair in pairs]) for side in (0, 1))
    positions = np.arange(shots.shape[1], dtype=np.int16)
    costs, lengths = np.tile(positions, (len(pairs), 1)), np.ones(shots.shape, np.int16)
    lengths[:, 0] += START_MATCH_LENGTH
    matches, rivals = [], []
    for count, token in enumerate(solutions.T, 1):
        is_same = shots == token[:, None]
        is_other = ~is_same & (shots != PADDING)
        same_costs = np.where(is_same, costs, MAX_EDIT_COST).min(axis=1)
        other_costs = np.where(is_other, costs, MAX_EDIT_COST)
        nearest = np.arange(len(pairs)), other_costs.argmin(axis=1)
        same_lengths = lengths * is_same
        other_lengths = (lengths * is_other).max(axis=1)
        matches.append([same_lengths.max(axis=1), other_lengths, same_costs, other_costs[nearest]])
        rivals.append(np.where(other_costs[nearest] < same_costs, shots[nearest], -1))
        lengths[:, 1:], lengths[:, 0] = same_lengths[:, :-1] + 1, 1
        costs[:, 1:] = np.minimum(costs[:, :-1] + ~is_same[:, :-1], costs[:, 1:] + 1)
        costs[:, 0] = count
        costs = np.minimum.accumulate(costs - positions, axis=1) + positions
    return np.transpose(matches, (2, 0, 1)), np.transpose(rivals)
