"""What is known of each other coding agent: one `OtherAgent`, in a module of its own, listed in `known`.

A session with a plugin or a sandbox imports these modules for their tables. So what only `pi install` or
`pi import` needs is imported inside the functions that use it.
"""
