"""What is known of each other coding agent: one `OtherAgent`, in a module of its own, listed in `known`."""
