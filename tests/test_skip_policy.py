"""CI must not stay green while tests skip."""

import pytest

pytest_plugins = ["pytester"]

SKIPPING_MODULES = {
    "marker": "@pytest.mark.skip(reason='no server')\ndef test_skipped(): pass",
    "call": "def test_skipped(): pytest.skip('no server')",
    "fixture": "@pytest.fixture\ndef server(): pytest.skip('no server')\ndef test_skipped(server): pass",
    "module": "pytest.importorskip('absent_module', reason='no server')",
}


@pytest.mark.parametrize("source", SKIPPING_MODULES.values(), ids=SKIPPING_MODULES)
@pytest.mark.parametrize(
    ("options", "is_allowed"), [([], True), (["--allowed-skips=no server"], True), (["--allowed-skips=no GPU"], False)]
)
def test_a_skip_fails_unless_its_reason_is_allowed(pytester, source, options, is_allowed):
    pytester.makepyfile(test_skipping=f"import pytest\n{source}", test_passing="def test_passes(): pass")
    result = pytester.runpytest_inprocess("--disable-plugin-autoload", "-p", "skip_policy", *options)
    assert (result.ret == pytest.ExitCode.OK) == is_allowed
    assert result.parseoutcomes().get("skipped", 0) == is_allowed
