#!/bin/sh
# Measure right answers on one-domain pools: run.sh DATA OUT BASE_URL [POOL...]
# DATA holds a folder for each pool, with pool.jsonl and queries.jsonl. BASE_URL is an
# OpenAI-compatible server that runs the model below and decodes greedily.
set -eu
data=$1 out=$2 url=$3
shift 3
[ $# -gt 0 ] || set -- geography tools intents cypher bash

measure() {
    sala eval "$data/$pool/pool.jsonl" "$data/$pool/queries.jsonl" -k 4 \
        --logic-key logic --names-key names --prompt "$(dirname "$0")/$pool.txt" \
        --llm openai:HuggingFaceTB/SmolLM2-1.7B-Instruct --base-url "$url" \
        --concurrency 40 --timeout 3600 "$@"
}

for pool in "$@"; do
    case $pool in
        geography) set -- --max-tokens 256 --database "$data/geography/geography.sqlite" ;;
        tools) set -- --max-tokens 128 --graders tool-calls ;;
        intents) set -- --max-tokens 24 --graders exact ;;
        cypher) set -- --max-tokens 128 --graders exact ;;
        bash) set -- --max-tokens 96 --graders exact ;;
    esac
    measure "$@" --selectors minilm,sala,sala-minilm --out "$out/$pool"
    measure "$@" --selectors random --limit 40 --out "$out/$pool/random"
done
python -m benchmarks.answers.summarise "$out"
