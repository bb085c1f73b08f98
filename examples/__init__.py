"""The benchmarks and tests import some of the examples."""
