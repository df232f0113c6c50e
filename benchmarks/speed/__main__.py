"""Time SALA beside its peers, on queries that it has not seen.

python -m benchmarks.speed ../shared/data [--only peers,scale,...]
"""

import argparse
import os
from pathlib import Path

from benchmarks.speed import (
    changes,
    features,
    interfaces,
    llm,
    long_inputs,
    memory,
    peers,
    scale,
    users,
)
from benchmarks.speed.pools import read_pool


def bind_to_gsm8k(run):
    return lambda data: run(*read_pool(data / "gsm8k"))


SECTIONS = {
    "peers": peers.run,
    "scale": bind_to_gsm8k(scale.run),
    "interfaces": bind_to_gsm8k(interfaces.run),
    "features": features.run,
    "changes": bind_to_gsm8k(changes.run),
    "memory": bind_to_gsm8k(memory.run),
    "users": bind_to_gsm8k(users.run),
    "llm": bind_to_gsm8k(llm.run),
    "long": bind_to_gsm8k(long_inputs.run),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of public pools")
    parser.add_argument("--only", default=",".join(SECTIONS))
    arguments = parser.parse_args()
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start")
    for name in arguments.only.split(","):
        SECTIONS[name](arguments.data)
