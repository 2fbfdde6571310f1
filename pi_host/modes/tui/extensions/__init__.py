"""The parts of the terminal that extensions draw, or take over."""
