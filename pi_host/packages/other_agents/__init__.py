"""Writing a scope's packages out for the agents that its `otherAgents` lists.

`gathering` works out what each agent should have, `planning` compares that with the disk and with the
record of what was written before (`security.copies.record`), and `placing` changes the disk. `syncing` does
all three.
"""
