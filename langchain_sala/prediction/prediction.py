"""What a question's solution is expected to contain."""

from typing import NamedTuple

import numpy as np

from langchain_sala.prediction.fitted.vocabulary import Vocabulary
from langchain_sala.solutions.fragments import AFFIX_KINDS, Fragment, FragmentKind
from langchain_sala.utils.arrays import FloatArray, IntArray


class Prediction(NamedTuple):
    """The probability of each fragment that is not negligible, and the question's term ids."""

    vocabulary: Vocabulary
    fragment_ids: IntArray
    probabilities: FloatArray
    term_ids: list[int]

    def list_fragments(
        self, kind: FragmentKind, limit: int | None = None
    ) -> list[tuple[tuple[str, ...], float]]:
        """Return the content and probability of each fragment of `kind`, the likeliest first."""
        indices = (self.vocabulary.kinds.take(self.fragment_ids) == int(kind)).nonzero()[0]
        indices = indices.take((-self.probabilities.take(indices)).argsort(kind="stable")[:limit])
        fragments = map(self.vocabulary.fragments.__getitem__, self.fragment_ids[indices].tolist())
        probabilities = self.probabilities.take(indices).tolist()
        return [(fragment[1:], p) for fragment, p in zip(fragments, probabilities, strict=True)]

    def blend(self, fragments: list[Fragment], confidence: float) -> Prediction:
        """Move `confidence` of the probability to `fragments`, within the kinds that they have.

        Other names lose nothing, since a wrong draft often lacks just the name that is needed.
        Affixes gain nothing, since a draft can start and end with prose.
        """
        kinds = {fragment[0] for fragment in fragments} - {FragmentKind.NAME}
        discounted = self.discount(kinds, confidence)
        probabilities = np.zeros(len(self.vocabulary.fragments))
        probabilities[self.fragment_ids] = discounted.probabilities
        ids = (self.vocabulary.fragment_ids.get(f) for f in fragments if f[0] not in AFFIX_KINDS)
        probabilities[[id_ for id_ in ids if id_ is not None]] += confidence
        likely_ids = (probabilities > 0).nonzero()[0]
        return self._replace(
            fragment_ids=likely_ids, probabilities=np.minimum(probabilities[likely_ids], 1)
        )

    def discount(self, kinds: set[int], fraction: float) -> Prediction:
        """Remove `fraction` of the probability of every fragment that has one of `kinds`."""
        factors = np.array([1 - fraction * (kind in kinds) for kind in FragmentKind])
        factors = factors.take(self.vocabulary.kinds.take(self.fragment_ids))
        return self._replace(probabilities=self.probabilities * factors)
