"""The grant that is proposed for code that declares none.

`least.py` works it out from the analysis, `wording.py` says it, and `access.py` puts it into a plan.
"""
