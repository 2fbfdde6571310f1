import pytest

from pi_registry.web.readme import markdown

REL = 'rel="nofollow ugc noopener"'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('<p align="center" style="color:red" id="review" hidden><b>Hi</b></p>', "<p><b>Hi</b></p>"),
        ("<details><summary>More</summary>Text", "<details><summary>More</summary>Text</details>"),
        ("</div></section>out<!-- a remark -->", "&lt;/section&gt;out"),
        ("Run <name> `<b>`", "<p>Run &lt;name&gt; <code>&lt;b&gt;</code></p>"),
        ("<script>alert(1)</script>", "&lt;script&gt;alert(1)&lt;/script&gt;"),
        ('<img alt="In > out" src="docs/a.png">', f'<a href="/a" {REL}>In &gt; out</a>'),
        ('<form action="/sign-out">', '&lt;form action="/sign-out"&gt;'),
        ('<h2 id="review" onclick="x()">A</h2>', '<h2 id="readme-review">A</h2>'),
        (
            "<picture><img src='./docs/a.png' alt='A &amp; B'></picture>",
            f'<p><a href="/a" {REL}>A &amp; B</a></p>',
        ),
        (
            '<a href="https://a.example"><img src=//b.example alt=CI></a>',
            f'<p><a href="https://a.example" {REL}>CI</a></p>',
        ),
        ('<a href="java&#9;script:x()">a</a> <a href=/sign-out>b</a> <a href="//[">c</a>', "<p>a b c</p>"),
    ],
)
def test_html_keeps_its_text_and_structure_and_nothing_else(text, expected):
    assert markdown(text, {"docs/a.png": "/a"}.get).strip() == expected


def test_tags_past_the_limit_of_depth_are_dropped_and_their_text_is_kept():
    page = markdown("<div>" * 5000 + "deep")
    assert page.count("<div>") == 200 and "deep" in page
