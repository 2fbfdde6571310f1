from functools import reduce

import pytest

from pi_sdk.messages import add_usage, cost_text, is_priced, no_usage


def used(**cost):
    return no_usage() | {"input": 10, "cost": no_usage()["cost"] | cost}


PAID, UNKNOWN, FREE, BILLED_NOTHING = used(total=0.5), used(), used(priced=True), used(totalFromProvider=True)


@pytest.mark.parametrize(
    ("parts", "text"),
    [
        ([], "$0.000"),
        ([FREE, BILLED_NOTHING], "$0.000"),
        ([PAID, FREE], "$0.500"),
        ([UNKNOWN], "$?"),
        ([FREE, UNKNOWN], "$?"),
        ([UNKNOWN, PAID, PAID], "$1.000+?"),
    ],
)
def test_a_sum_remembers_that_a_part_of_it_has_no_known_price(parts, text):
    total = reduce(add_usage, parts, no_usage())
    assert cost_text(total["cost"]["total"], is_priced(total)) == text
