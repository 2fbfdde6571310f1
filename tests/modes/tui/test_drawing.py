import pytest

from pi_host.modes.tui.conversation import drawing
from pi_host.modes.tui.conversation.paragraphs import Paragraphs


def shown(source: str) -> list[str]:
    lines = drawing.lines(drawing.markdown(source), 80)
    return ["".join(text for _, text in line) for line in lines]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ('[docs]: http://a.test/é "The docs"', '[docs]: http://a.test/é "The docs"'),
        ("See [it][Docs].\n\n[docs]: /a\n[docs]: /b", "See it (/a). [docs]: /b"),
        ("- [x]: done\n\n> [other]: /c", "• [x]: done ▌ [other]: /c"),
        ("A ![chart](http://a.test/c.png) here", "A Image: chart (http://a.test/c.png) here"),
        ('[![](c.png "Sales")](/big)', "Image: Sales (c.png) (/big)"),
        ("![a][b]\n\n[b]: b.png", "Image: a (b.png)"),
        ('[](/a) [b](/b "Title")', '(/a) b (/b "Title")'),
        ("```python title=a.py\nx\n```\n```textile\ny\n```", "```python title=a.py x ``` ```textile y ```"),
        ("| a | b |\n|-|-|\n| ![](c.png) | `x | y` |\n3 | 4 | 5", "a b Image: (c.png) x | y 3 4 | 5"),
    ],
)
def test_markdown_loses_none_of_what_was_said(source: str, words: str) -> None:
    assert " ".join(" ".join(shown(source)).replace("─", "").split()) == words


def test_definitions_that_arrive_after_their_links_were_drawn_are_listed() -> None:
    paragraphs = Paragraphs()
    paragraphs.add("See [1] and [2].\n\n[1]: /a\n[2]: /b")
    assert shown(paragraphs.take_settled()) == ["See [1] and [2]."]
    assert shown(paragraphs.take_all()) == ["[1]: /a", "[2]: /b"]


def test_an_address_cannot_bring_control_characters_to_the_terminal() -> None:
    drawn = "".join(shown('![a](/%1b[2J "&#27;") [b](/b "&#x9b;")\n\n[c]: /%1b%07%0d%c2%9b'))
    assert drawn.isprintable()
