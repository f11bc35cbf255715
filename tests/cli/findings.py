"""Reads the report of `moot doctor`."""


def problems(shell, check, code=0):
    """What the doctor says under one check, where it is not content."""
    report = shell("doctor", code=code).json
    assert report["ok"] == (code == 0)
    return [
        f"{finding['status']}: {finding['detail']} {finding['remedy']}"
        for finding in report["findings"]
        if finding["check"] == check and finding["status"] != "ok"
    ]
