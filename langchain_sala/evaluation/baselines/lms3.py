"""LMS3 (Liu et al. 2025): similarity and stability, read from the answering model's last layer."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from langchain_sala.chains.local_model import load_causal_model
from langchain_sala.errors import InputError, import_extra
from langchain_sala.evaluation.baselines.base import PoolSelector, find_top_indices


class _Projections(NamedTuple):
    targets: NDArray[np.float32]
    instability: NDArray[np.float32]


class LMS3Selector(PoolSelector[_Projections]):
    """The examples with the smallest Sim × Stab, the best last. It may select fewer than k.

    Args:
        model: The answering model's name on the Hugging Face Hub, or its directory.
        share: An example is dropped unless its Sim lies in this smallest fraction of the pool's.
    """

    def __init__(
        self,
        examples: Iterable[Mapping[str, Any]],
        model: str,
        *,
        share: float = 0.01,
        **options: Any,
    ) -> None:
        self.share = share
        self._torch = import_extra("torch", "huggingface")
        self._tokenizer, network = load_causal_model(model)
        self._body = network.base_model
        try:
            attention = self._body.layers[-1].self_attn
            self._w_q, w_k, self._w_v = (
                part.weight.detach().float().cpu().numpy()
                for part in (attention.q_proj, attention.k_proj, attention.v_proj)
            )
            # Under grouped-query attention, one key head serves several query heads.
            heads = w_k.reshape(-1, attention.head_dim, w_k.shape[1])
        except AttributeError as error:
            raise InputError(
                f"LMS3 needs separate query, key and value weights, as in Llama; {model} has none."
            ) from error
        self._w_k = heads.repeat(len(self._w_q) // len(w_k), axis=0).reshape(self._w_q.shape)
        super().__init__(examples, **options)

    def _compute_last_state(self, question: str) -> Any:
        tokens = self._tokenizer(question, truncation=True, return_tensors="pt").input_ids
        with self._torch.inference_mode():
            states = self._body(tokens.to(self._body.device), use_cache=False).last_hidden_state
        return states[0, -1].float().cpu().numpy()

    def _build_index(self) -> _Projections:
        states = np.array(
            [self._compute_last_state(question) for question in self._list_questions()]
        )
        return _Projections(
            states @ self._w_q.T @ self._w_k, np.linalg.norm(states @ self._w_v.T, axis=1)
        )

    def _select_indices(self, index: _Projections, question: str) -> list[int]:
        distance = np.linalg.norm(index.targets - self._compute_last_state(question), axis=1)
        allowed = set(find_top_indices(-distance, math.ceil(self.share * len(distance))))
        best = find_top_indices(-distance * index.instability, self.k)
        return [candidate for candidate in reversed(best) if candidate in allowed]
