"""Running an extension in a sandboxed worker, behind the same hooks as one in the host's process."""
