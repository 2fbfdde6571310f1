import itertools

from hypothesis import given
from hypothesis import strategies as st

from pi_common.templates import fill
from pi_host.resources.prompts import split_arguments

ORACLE = """
const { parseCommandArgs, substituteArgs } = await import(`${dist}/core/prompt-templates.js`);
const fill = ([template, typed]) => substituteArgs(template, parseCommandArgs(typed));
console.log(JSON.stringify(input.map(fill)));
"""
PLACEHOLDERS = "$1 $2 $10 $0 $@ $ARGUMENTS ${@:2} ${@:0} ${@:2:1} ${@:1:0} ${3:-none} ${@:-all} $x ${1} $$1"


def test_arguments_fill_a_template_as_in_pi(node):
    typed = ["", "a", "a  b\tc", '"a b" c', "'a \"b\"' c", "$1 $@", "é\nb"]
    cases = list(itertools.product(PLACEHOLDERS.split(), typed))
    assert [fill(template, split_arguments(text)) for template, text in cases] == node(ORACLE, cases)


def test_an_apostrophe_opens_no_quote():
    assert split_arguments("it doesn't work, 'at all'") == ["it", "doesn't", "work,", "at all"]


@given(st.text("ab \"'\\$1@{}:-"), st.text("ab \"'\\$1@{}:-"))
def test_no_letter_of_an_argument_is_lost_or_expanded(template, typed):
    arguments = split_arguments(typed)
    assert [c for c in "".join(arguments) if c.isalnum()] == [c for c in typed if c.isalnum()]
    assert fill(f"$@ {template}", arguments).startswith(" ".join(arguments))
