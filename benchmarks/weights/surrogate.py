"""A small network that predicts which tokens of a solution the language model gets right."""

from itertools import batched

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.weights.held_out import K
from benchmarks.weights.token_features import PoolFeatures

WIDTH, NETWORK_COUNT, EPOCH_COUNT, BATCH_SIZE = 32, 2, 10, 16
MIN_BIGRAM_COUNT = 6
"""A more frequent bigram has an embedding, which learns how hard its second token is."""


class TokenNetwork(nn.Module):
    """Attends over the shots, and returns the logit that each token is right."""

    def __init__(self, shot_width, token_width, embedding_count):
        super().__init__()
        self.shot, self.token = nn.Linear(shot_width, WIDTH), nn.Linear(token_width, WIDTH)
        self.embedding = nn.Embedding(embedding_count, WIDTH)
        nn.init.normal_(self.embedding.weight, std=0.01)
        self.position = nn.Parameter(torch.zeros(K, WIDTH))
        self.hidden = nn.Linear(WIDTH, 1 + WIDTH // 2)
        self.output = nn.Sequential(
            nn.Linear(5 * WIDTH // 2, WIDTH), nn.SiLU(), nn.Linear(WIDTH, 1)
        )

    def forward(self, shots, tokens, ids):
        token = self.token(tokens) + functional.dropout(
            self.embedding(ids), 0.3, self.training
        ).sum(1)
        hidden = self.hidden(functional.silu(self.shot(shots) + token[:, None] + self.position))
        attention, values = hidden[..., :1].softmax(1), hidden[..., 1:]
        pooled = (attention * values).sum(1), values.amax(1), values.mean(1), token
        return self.output(torch.cat(pooled, 1))[:, 0]


class Surrogate:
    """A prompt is the index of a held-out example, and the indices of its shots."""

    def __init__(self, pools, scored_prompts):
        self._features = {pool.name: PoolFeatures(pool.examples, pool.vectors) for pool in pools}
        self.pool_names = set(self._features)
        ids, self._embedding_ids = {None: 0}, {}
        for name, features in self._features.items():
            for index in range(len(features.token_ids)):
                bigrams = (trigram[1:] for trigram in features.list_trigrams(index))
                keys = (
                    (name, bigram) if features.ngram_counts[bigram] >= MIN_BIGRAM_COUNT else None
                    for bigram in bigrams
                )
                self._embedding_ids[name, index] = np.array(
                    [[ids.setdefault(k, len(ids)) for k in (name, key)] for key in keys]
                )
        samples = []
        for name in self._features:
            rows = [row for row in scored_prompts if row[0] == name]
            *inputs, sizes = self._encode(name, [prompt for _, prompt, _ in rows])
            margins = torch.tensor([margin for *_, margins in rows for margin in margins])
            samples += zip(*(part.split(sizes) for part in (*inputs, margins)), strict=True)
        self._networks = [train_network(samples, len(ids), seed) for seed in range(NETWORK_COUNT)]

    @torch.inference_mode()
    def predict(self, name, prompts):
        """Return each prompt's probability of an exact answer, and its expected wrong tokens."""
        *inputs, sizes = self._encode(name, prompts)
        chunks = zip(*(part.split(2048) for part in inputs), strict=True)  # these fit in cache
        logits = torch.cat([sum(n(*c) for n in self._networks) / NETWORK_COUNT for c in chunks])
        # Errors cluster within an answer, so a product of unsharpened probabilities is too low.
        terms = torch.stack((functional.logsigmoid(1.3 * logits), (-logits).sigmoid()))
        log_exact, wrong_tokens = np.add.reduceat(terms.numpy(), np.cumsum(sizes) - sizes, axis=1)
        return np.array([np.exp(log_exact), wrong_tokens])

    def _encode(self, name, prompts):
        features = self._features[name]
        pairs = features.describe_pairs([(i, shots[n]) for n in range(K) for i, shots in prompts])
        columns, rivals = (np.concatenate(part) for part in zip(*pairs, strict=True))
        rivals = rivals.reshape(K, -1)
        agreement = ((rivals[:, None] == rivals).sum(axis=0) - 1) * (rivals >= 0) / 1.5
        shots = torch.cat(
            [
                torch.from_numpy(part).float().view(*rivals.shape, -1)
                for part in (columns, agreement)
            ],
            2,
        )
        tokens = [features.token_features[index] for index, _ in prompts]
        ids = [self._embedding_ids[name, index] for index, _ in prompts]
        arrays = (torch.from_numpy(np.concatenate(rows)) for rows in (tokens, ids))
        return shots.transpose(0, 1), *arrays, list(map(len, tokens))


def train_network(samples, embedding_count, seed):
    """Each sample has one prompt's shot features, token features, embedding ids and margins."""
    torch.manual_seed(seed)
    network = TokenNetwork(samples[0][0].shape[-1], samples[0][1].shape[-1], embedding_count)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    step_count = EPOCH_COUNT * (len(samples) // BATCH_SIZE + 1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.015, step_count, pct_start=0.1)
    for _ in range(EPOCH_COUNT):
        for batch in batched(torch.randperm(len(samples)).tolist(), BATCH_SIZE, strict=False):
            *inputs, margins = map(torch.cat, zip(*(samples[i] for i in batch), strict=True))
            # Soft labels keep what a near miss says.
            loss = functional.binary_cross_entropy_with_logits(
                network(*inputs), (3 * margins + 0.15).sigmoid(), reduction="sum"
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
    return network.eval()
