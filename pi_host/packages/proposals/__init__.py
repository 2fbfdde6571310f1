"""The grant that is proposed for code that declares none.

`cases.py` finds that code in a plan, `least.py` works a grant out from its analysis, `question.py` puts it to
the user, and `saving.py` writes the answer into the plan.
"""
