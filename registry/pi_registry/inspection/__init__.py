"""Reading published archives, to describe and compare them. Nothing in them is ever run."""
