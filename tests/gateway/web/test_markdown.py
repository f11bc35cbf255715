"""Markdown is readable, hides nothing, loads nothing, and cannot make the page slow."""

from playwright.sync_api import expect

from .app import on_every_screen

REPORT = """## Result

1. **Fixed** `login()`
   - in [the handler](https://example.com/a)
2. Left *one* test

| Test | ms |
|---|--:|
| a \\| b | 12 |

```python
if x:  # a comment that is much too long to fit on the screen of a phone, or in a card on a desktop
    run("**")
```"""

AS_HTML = {
    "3. a\n7. b": '<ol><li value="3"><p>a</p></li><li value="7"><p>b</p></li></ol>',
    "> a\n> > b": "<blockquote><p>a</p><blockquote><p>b</p></blockquote></blockquote>",
    "- old\n+ new": "<pre><code>- old\n+ new</code></pre>",
    "````\n```\nx\n```\n````": "<pre><code>```\nx\n```</code></pre>",
    "```\r\nnever closed\r\n": "<pre><code>never closed\n</code></pre>",
    "``a`b``": "<p><code>a`b</code></p>",
    "a\n\n---\nb": "<p>a</p><hr><p>b</p>",
}

LEFT_ALONE = [
    "__init__.py and snake_case_name in C:\\new\\_x",
    "rm *.py *.js src/**/a/** and 2*3*4, f(*args, **kwargs)",
    "<script>alert(1)</script> <img src=x> &amp;",
    "[a](javascript:alert(1)) [b](data:text/html,x) [c](//example.com) [d](#/jail) [e](file:///x)",
    "[bank](https://bank.example@example.com/)",
    "a | b\n--|--|--",
    "#123 and -1",
]

RENDER = """async (texts) => {
    const [{ markdown }, { h }] = await Promise.all(
        ["/components/markdown.js", "/core/dom.js"].map((module) => import(module)));
    return texts.map((text) => h("div", markdown(text))).map(MEASURE);
}"""


@on_every_screen
def test_a_report_is_formatted_with_its_source_one_tap_away(operator, app):
    urls = []
    app.page.on("request", lambda request: urls.append(request.url))
    operator.send("operator", REPORT)
    operator.send("operator", "![chart](https://example.com/chart.png)")
    app.open("Inbox")
    report = app.message("Result")
    expect(report.locator("ol > li > ul > li")).to_have_text("in the handler (example.com)")
    expect(report.locator("td")).to_have_text(["a | b", "12"])
    expect(report.locator("pre code")).to_contain_text('run("**")')
    expect(app.link("chart")).to_have_attribute("rel", "noopener noreferrer")
    assert app.fits_the_screen()
    assert [url for url in urls if "example.com" in url] == []

    report.get_by_role("button", name="Source").click()
    operator.ack("inbox:", all=True)
    expect(app.message("Unread")).to_have_count(0)
    assert report.locator(".body").text_content() == REPORT
    app.button("Formatted").click()
    expect(report.locator("table")).to_be_visible()


def test_each_construct_is_read_and_what_only_looks_like_one_is_left_alone(app):
    app.open()
    as_html = RENDER.replace("MEASURE", "(node) => node.innerHTML")
    assert app.page.evaluate(as_html, list(AS_HTML)) == list(AS_HTML.values())
    as_text = RENDER.replace("MEASURE", "(n) => [n.textContent, n.querySelectorAll('*').length]")
    assert app.page.evaluate(as_text, LEFT_ALONE) == [[text, 1] for text in LEFT_ALONE]


def test_odd_input_makes_no_more_elements_than_it_has_characters(operator, app):
    units = ["> ", "- ", "[", "[a](", "`", "**a ", " *a", "|", " ", "-\n", "http://", "1. \n "]
    wide_table = "|a" * 5000 + "\n" + "|-" * 5000 + "\n|" * 10_000
    texts = [*(unit * (50_000 // len(unit)) for unit in units), wide_table]
    app.open("Inbox")
    count = RENDER.replace("MEASURE", "(node) => node.querySelectorAll('*').length")
    assert max(app.page.evaluate(count, texts)) <= 50_000

    operator.send("operator", "- *a*\n" * 20_000)
    app.page.get_by_role("button", name="Show all").click()
    expect(app.bodies.locator("*")).to_have_count(0)
