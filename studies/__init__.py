"""Applications: the command line, the demo, named studies and benchmarks."""
