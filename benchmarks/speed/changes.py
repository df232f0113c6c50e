"""Views, deletes, syncs and loading on large pools, each beside a reference operation."""

import re
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.speed.pools import generate_examples
from benchmarks.speed.timing import format_median, print_table, time_call, time_interleaved
from langchain_sala import SALAExampleSelector

TENANT_SIZE = 100


def measure_ms(function, *arguments, **options):
    return time_call(partial(function, *arguments, **options))[1] * 1000


def read_resident_mb():
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure_views(pool, queries, tenant_count=1_000):
    examples = [
        {**example, "tenant": index // TENANT_SIZE}
        for index, example in enumerate(generate_examples(pool, tenant_count * TENANT_SIZE))
    ]
    selector = SALAExampleSelector.from_examples(examples)
    build_times, first_times, resident_mb = [], [], {0: read_resident_mb()}
    for tenant in range(tenant_count):
        first_times.append(
            measure_ms(selector.select_examples, queries[0], filter={"tenant": tenant})
        )
        if tenant % 10 == 0:
            tenant_examples = examples[tenant * TENANT_SIZE : (tenant + 1) * TENANT_SIZE]
            build_times.append(measure_ms(SALAExampleSelector.from_examples, tenant_examples))
        if (tenant + 1) % (tenant_count // 4) == 0:
            resident_mb[tenant + 1] = read_resident_mb()

    separate_pool = SALAExampleSelector.from_examples(examples[:TENANT_SIZE])
    functions = [
        separate_pool.select_examples,
        selector.select_examples,
        selector.with_options(filter={"tenant": 0}).select_examples,
        partial(selector.select_examples, filter={"tenant": 0}),
    ]
    separate, unfiltered, view, per_call = time_interleaved(functions, queries[:300])
    rows = [
        ["build one tenant's examples alone", format_median(build_times)],
        ["a view's first selection", format_median(first_times, build_times)],
        [
            "the first view's, which also indexes the key",
            format_median(first_times[0], build_times),
        ],
        ["select from that tenant's examples alone", format_median(separate)],
        ["select from the unfiltered pool", format_median(unfiltered, separate)],
        ["a view's later selection", format_median(view, separate)],
        ["the same, with filter= in the call", format_median(per_call, separate)],
    ]
    print_table(f"{tenant_count:,} tenants of {TENANT_SIZE} examples", ["work", "ms"], rows)
    memory_rows = [[f"{count:,}", f"{mb:,.0f}"] for count, mb in resident_mb.items()]
    print_table("Memory as tenants are served", ["tenants", "resident MB"], memory_rows)


def measure_sync(pool, directory, size=30_000):
    examples = [{**example, "id": id_} for id_, example in enumerate(generate_examples(pool, size))]
    rows = []
    for name, store in (("memory", None), ("SQLite", directory / "sync.sala")):
        build = partial(SALAExampleSelector.from_examples, examples, id_key="id", store=store)
        selector, build_seconds = time_call(build)
        changed = [{**examples[0], "answer": "It is 6 * 7 = 42."}, *examples[1:]]
        rows.append([name, format_median(build_seconds * 1000)])
        rows[-1].append(format_median(measure_ms(selector.sync, changed), build_seconds * 1000))
    print_table(f"One changed example in {size:,}", ["store", "build ms", "sync ms"], rows)


def measure_deletes_and_loading(pool, queries, directory):
    selector = SALAExampleSelector.from_examples(generate_examples(pool, 75_000))
    ids = [entry.id for entry in selector.entries()]
    small_delete = measure_ms(selector.delete, ids[:1_000])
    large_delete = measure_ms(selector.delete, ids[1_000:11_000])

    path = directory / "large.sala"
    SALAExampleSelector.from_examples(generate_examples(pool, 100_000), store=path)
    load_times = [
        measure_ms(lambda: SALAExampleSelector.load(path).select_examples(queries[0]))
        for _ in range(3)
    ]
    rows = [
        ["delete 1,000 of 75,000", format_median(small_delete)],
        ["delete 10,000 more", format_median(large_delete, small_delete)],
        ["load 100,000, and select once", format_median(load_times)],
    ]
    print_table("Deleting and loading", ["work", "ms"], rows)


def run(pool, queries):
    measure_views(pool, queries)
    with tempfile.TemporaryDirectory() as directory:
        measure_sync(pool, Path(directory))
        measure_deletes_and_loading(pool, queries, Path(directory))
