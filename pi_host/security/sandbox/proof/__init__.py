"""Proving, once for each machine, that a mechanism holds a denial and honours a grant.

`trial.py` is the program that does so, by launching `probe.py` as the host launches a worker.
`../proof_record.py` runs it and keeps the result, and `wording.py` tells the user.
"""
