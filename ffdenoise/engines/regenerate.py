"""`python -m ffdenoise.engines.regenerate` rewrites the shipped programs, after a network or its sizes have changed."""

from ffdenoise.checkpoints.catalog import SHIPPED, shipped_path
from ffdenoise.checkpoints.store import load_network
from ffdenoise.engines.stored import write_programs
from ffdenoise.engines.tracing import trace_views

if __name__ == "__main__":
    for name in SHIPPED:
        write_programs(shipped_path(name), trace_views(load_network(name).folded()))
