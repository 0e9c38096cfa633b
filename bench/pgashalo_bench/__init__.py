"""The benchmarks behind the `pgashalo-bench` command."""
