"""Side-by-side timings. `make bench` runs them all; see docs/performance.md."""
