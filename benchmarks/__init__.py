"""Side-by-side measurements. docs/performance.md says how to run them."""
