"""A pytest plugin: with `--allowed-skips REGEX`, a skip whose reason does not match REGEX is a failure."""

import re

import pytest


def pytest_addoption(parser):
    parser.addoption("--allowed-skips", metavar="REGEX", help="Fail each skipped test whose reason does not match.")


def reject_unexpected_skip(report, config):
    pattern = config.getoption("allowed_skips")
    if pattern is not None and report.skipped and not re.search(pattern, reason := report.longrepr[2]):
        report.outcome, report.longrepr = "failed", f"--allowed-skips does not match this skip. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if hasattr(report, "wasxfail") else reject_unexpected_skip(report, item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return reject_unexpected_skip((yield), collector.config)
