"""Times every command, script function and action of the window, on a small and a large input.

python -m benchmarks.everything [rigs] [small] [large]
"""
