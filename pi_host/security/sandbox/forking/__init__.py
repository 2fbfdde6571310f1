"""Starting confined processes by forking a template, so that Python's start and its imports are paid once.

    host ── template ── keeper ── the confined process
                          └────── what its mechanism needs, such as bwrap

`template.py` starts the template, by way of `read_only.py`, and `server.py` is its program. `keeper.py` runs
in each fork, and `transport.py` is the host's end of that.
"""
