"""Confinement where user namespaces are forbidden: a supervisor makes the process's calls for it.

Landlock can only allow, so it cannot open a workspace and keep `.git` shut, and it knows a port but not an
address. So seccomp stops each call that opens or changes a file, or connects. The process's parent copies the
arguments, judges the copy, and makes the call itself. No stopped call is ever let through, since the process
could change its arguments meanwhile.

`supervisor.py` is that parent, `caller.py` reads a stopped call, and `files.py` and `connections.py` make it.
"""
