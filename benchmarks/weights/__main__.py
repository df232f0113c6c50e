"""Fit the scorer's weights to a language model's answers on held-out pool examples.

python -m benchmarks.weights ../shared/data              # from the stored margins, in 2 minutes
python -m benchmarks.weights ../shared/data --sample 100   # first scores 100 more prompts per pool

Running the model for each trial would take weeks on a CPU. So a surrogate learns from a sample of
prompts which tokens the model gets right, and the weights are optimized against the surrogate.
"""

import argparse
from dataclasses import asdict
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.weights import margins
from benchmarks.weights.held_out import POOLS, PROXY_POOL_GLOBS, HeldOutPool
from benchmarks.weights.surrogate import Surrogate
from langchain_sala.ranking.weights import ScoringWeights

FIT_COUNT = 6
INITIAL_WEIGHTS = np.array([0.1, 0.1, 0.1, 0.15, 0.3, 0.25, 0.06, 0.08, 2, 2, 0.6, 0.4, 0.1])
NOISE, LEARNING_RATE, STEP_COUNT, BATCH_FRACTION = 0.4, 0.12, 60, 0.4
WRONG_TOKEN_PENALTY = 0.05
"""Exact answers alone would ignore the questions that this small model never gets right."""
PROXY_REWARDS = np.array([0.16, 0.12])
"""For recall and shown. A larger model uses more of what the examples show than this one does."""


def to_weights(logarithms):
    """Scale the weights so that those of the solution's fits sum to 1."""
    *values, early_coverage = np.exp(logarithms).tolist()
    return ScoringWeights(*(value / sum(values[:FIT_COUNT]) for value in values), early_coverage)


def sample_prompts(pool, count, generator):
    """Yield prompts that are selected with random weights, some of them in a random order."""
    for case in generator.choice(pool.cases, count):
        noise = generator.normal(size=len(INITIAL_WEIGHTS))
        index, shots = case.select_prompt(to_weights(np.log(INITIAL_WEIGHTS) + noise))
        yield index, generator.permutation(shots).tolist() if generator.random() < 0.25 else shots


def compute_rewards(surrogate, pool, prompts):
    rewards = PROXY_REWARDS @ pool.compute_proxies(prompts)
    if pool.name not in surrogate.pool_names:
        return rewards
    exact, wrong_tokens = surrogate.predict(pool.name, prompts)
    return rewards + exact - WRONG_TOKEN_PENALTY * wrong_tokens


def optimize_weights(surrogate, pools, generator):
    """Ascend the reward, whose gradient is estimated from opposite perturbations for each case."""
    logarithms, history = np.log(INITIAL_WEIGHTS), []
    for _ in range(STEP_COUNT):
        samples = []
        for pool in pools:
            batch_size = round(BATCH_FRACTION * len(pool.cases))
            cases = generator.choice(pool.cases, batch_size, replace=False)
            noise = NOISE * generator.normal(size=(batch_size, len(logarithms)))
            prompts = [
                case.select_prompt(to_weights(logarithms + sign * offsets))
                for sign in (1, -1)
                for case, offsets in zip(cases, noise, strict=True)
            ]
            plus, minus = np.split(compute_rewards(surrogate, pool, prompts), 2)
            samples.append(noise * (plus - minus)[:, None])
        gradients = np.concatenate(samples)
        z_scores = gradients.sum(axis=0) / np.linalg.norm(gradients, axis=0)
        history.append(logarithms := logarithms + LEARNING_RATE * np.tanh(z_scores / 2))
    return to_weights(np.mean(history[-STEP_COUNT // 3 :], axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of public pools")
    parser.add_argument("--sample", type=int, default=0, help="new prompts to score for each pool")
    arguments = parser.parse_args()
    pools = [HeldOutPool(arguments.data / name) for name in POOLS]
    for pool in pools if arguments.sample else ():
        prompts = sample_prompts(pool, arguments.sample, np.random.default_rng())
        margins.append_margins(pool, prompts)
    surrogate = Surrogate(pools, margins.read_margins())
    directories = sorted(path for glob in PROXY_POOL_GLOBS for path in arguments.data.glob(glob))
    all_pools = [*pools, *map(HeldOutPool, directories)]
    weights = optimize_weights(surrogate, all_pools, np.random.default_rng(0))
    for name, value in islice(asdict(weights).items(), len(INITIAL_WEIGHTS)):
        print(f"{name}: {value:.3g}")
    for pool in pools:
        prompts = [case.select_prompt(weights) for case in pool.cases]
        exact, wrong_tokens = surrogate.predict(pool.name, prompts).mean(axis=1)
        print(f"{pool.name}: {exact:.1%} exact and {wrong_tokens:.2f} wrong tokens, as predicted")


if __name__ == "__main__":
    main()
