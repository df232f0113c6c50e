"""EPR (Rubin et al. 2022): a dual encoder, trained on what helps a language model to answer."""

import copy
import random
from collections.abc import Iterable, Mapping
from itertools import batched
from typing import Any, NamedTuple

from langchain_sala.chains.local_model import load_causal_model
from langchain_sala.errors import InputError, import_extra
from langchain_sala.evaluation.baselines.base import PoolSelector, find_top_indices
from langchain_sala.evaluation.baselines.lexical import BM25
from langchain_sala.operations.catalogue import DEFAULT_ENCODER
from langchain_sala.solutions import format_solution

_MAX_POSITIVES = 5
_BATCH_SIZE = 16
_MAX_ENCODER_TOKENS = 256
_LEARNING_RATE = 2e-5
_TEMPERATURE = 0.05


class TrainingSample(NamedTuple):
    """An example's index, and those of the examples that made its answer most and least likely."""

    row: int
    positives: list[int]
    negatives: list[int]


class EPRSelector(PoolSelector[Any]):
    """The examples nearest to the question under a trained dual encoder, the nearest last.

    It trains once, on construction. Examples added later are only encoded.

    Args:
        model: The causal language model that scores candidates: a Hub name or a directory.
        encoder: The model that both encoders start from.
        train_on: Train on a seeded sample of this many examples. The default is all.
        candidates: How many BM25 neighbours are scored for each.

    Attributes:
        samples: The labelled training examples.
        losses: The mean loss in each epoch.
    """

    def __init__(
        self,
        examples: Iterable[Mapping[str, Any]],
        model: str,
        *,
        encoder: str = DEFAULT_ENCODER,
        train_on: int | None = None,
        candidates: int = 50,
        epochs: int = 3,
        seed: int = 0,
        **options: Any,
    ) -> None:
        examples = list(examples)
        if min(len(examples) - 1, candidates) < 2 or (train_on is not None and train_on < 1):
            raise InputError(
                f"EPR needs at least 3 examples, candidates=2 and train_on=1, not {len(examples)}, "
                f"{candidates} and {train_on}."
            )
        self._torch = import_extra("torch", "huggingface")
        transformers = import_extra("transformers", "huggingface")
        self._model, self._candidates, self._epochs = model, candidates, epochs
        self._train_on = min(train_on or len(examples), len(examples))
        self._random = random.Random(seed)
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
        device = "cuda" if self._torch.cuda.is_available() else "cpu"
        # Dropout stays off, so that the seed alone decides the result.
        self._query_encoder = transformers.AutoModel.from_pretrained(encoder).to(device).eval()
        self._example_encoder = copy.deepcopy(self._query_encoder)
        self.samples: list[TrainingSample] = []
        self.losses: list[float] = []
        super().__init__(examples, **options)

    def _build_index(self) -> Any:
        questions = self._list_questions()
        answers = [format_solution(self.keys.get_solution(example)) for example in self.examples]
        example_texts = [
            f"Question: {q}\nAnswer: {a}" for q, a in zip(questions, answers, strict=True)
        ]
        if not self.samples:
            self.samples = self._label_samples(questions, answers, example_texts)
            self._train_encoders(questions, example_texts)
        with self._torch.inference_mode():
            batches = map(list, batched(example_texts, _BATCH_SIZE, strict=False))
            return self._torch.cat(
                [self._encode_texts(self._example_encoder, batch) for batch in batches]
            )

    def _select_indices(self, index: Any, question: str) -> list[int]:
        with self._torch.inference_mode():
            scores = index @ self._encode_texts(self._query_encoder, [question])[0]
        return find_top_indices(scores.cpu().numpy(), self.k)[::-1]

    def _label_samples(
        self, questions: list[str], answers: list[str], example_texts: list[str]
    ) -> list[TrainingSample]:
        tokenizer, network = load_causal_model(self._model)

        def compute_log_probability(row: int, candidate: int) -> float:
            start = tokenizer(
                f"{example_texts[candidate]}\n\nQuestion: {questions[row]}\nAnswer:"
            ).input_ids
            answer = tokenizer(f" {answers[row]}", add_special_tokens=False).input_ids
            tokens = self._torch.tensor([start + answer], device=network.device)
            with self._torch.inference_mode():
                logits = network(tokens[:, :-1], logits_to_keep=len(answer), use_cache=False).logits
            return float(logits[0].float().log_softmax(-1)[range(len(answer)), answer].sum())

        answer_index = BM25(answers)
        samples = []
        for row in self._random.sample(range(len(answers)), self._train_on):
            neighbours = find_top_indices(
                answer_index.compute_scores(answers[row]), self._candidates + 1
            )
            others = [other for other in neighbours if other != row][: self._candidates]
            others.sort(
                key={other: -compute_log_probability(row, other) for other in others}.__getitem__
            )
            count = min(_MAX_POSITIVES, len(others) // 2)
            samples.append(TrainingSample(row, others[:count], others[-count:]))
        return samples

    def _train_encoders(self, questions: list[str], example_texts: list[str]) -> None:
        weights = [*self._query_encoder.parameters(), *self._example_encoder.parameters()]
        optimizer = self._torch.optim.AdamW(weights, lr=_LEARNING_RATE)
        for _ in range(self._epochs):
            samples = self._random.sample(self.samples, len(self.samples))
            losses = []
            for batch in batched(samples, _BATCH_SIZE, strict=False):
                # Each question must find its own positive among the batch's, and its negatives.
                indices = [self._random.choice(sample.positives) for sample in batch]
                indices += [self._random.choice(sample.negatives) for sample in batch]
                query_vectors = self._encode_texts(
                    self._query_encoder, [questions[sample.row] for sample in batch]
                )
                example_vectors = self._encode_texts(
                    self._example_encoder, [example_texts[row] for row in indices]
                )
                loss = (
                    -(query_vectors @ example_vectors.T / _TEMPERATURE)
                    .log_softmax(1)
                    .diagonal()
                    .mean()
                )
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                losses.append(loss.item())
            self.losses.append(sum(losses) / len(losses))

    def _encode_texts(self, encoder: Any, texts: list[str]) -> Any:
        tokens = self._tokenizer(
            texts,
            padding=True,
            truncation=True,
            max_length=_MAX_ENCODER_TOKENS,
            return_tensors="pt",
        ).to(encoder.device)
        states = encoder(**tokens).last_hidden_state * tokens["attention_mask"].unsqueeze(-1)
        return self._torch.nn.functional.normalize(states.sum(dim=1), dim=1)
