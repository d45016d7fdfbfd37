"""Speed, memory and statistical behaviour. docs/benchmarks.md gives the method and the figures."""
