"""Chinese, Japanese and Korean, where no space marks the end of a word."""

import re

UNSPACED = r"\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"


def spaced(text: str) -> str:
    """Put spaces around each such character, so that any run of them can be found as a phrase."""
    return re.sub(f"[{UNSPACED}]+", lambda run: f" {' '.join(run[0])} ", text)
