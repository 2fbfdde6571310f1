"""The commands: each parses, calls and prints."""

import gc

# Little of what a start, a frame or a stream makes is garbage in circles. Set here, it covers the imports.
gc.set_threshold(100_000)
