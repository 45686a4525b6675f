"""A cache folder that can't be written costs time, or gets a message that says what to set."""

import pytest

from sutro_check.base.jit import jit
from sutro_check.errors import UnavailableError
from sutro_check.run import card

pytestmark = pytest.mark.fast


def double(number):
    return 2 * number


@pytest.fixture
def unwritable(tmp_path, monkeypatch):
    (tmp_path / "a file").touch()  # permissions would not stop root
    monkeypatch.setenv("SUTRO_CACHE_DIR", str(tmp_path / "a file/cache"))


def test_compiled_code_is_kept_in_the_cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SUTRO_CACHE_DIR", "~/cache")
    assert jit(double).stats.cache_path.startswith(str(tmp_path / "cache/compiled"))


def test_with_no_cache_code_is_compiled_and_kept_nowhere_else(unwritable):
    compiled = jit(double)
    assert (compiled(21), compiled.stats.cache_path) == (42, None)


def test_with_no_cache_the_card_cannot_be_locked_and_the_user_is_told(unwritable):
    with pytest.raises(UnavailableError, match="set SUTRO_CACHE_DIR"):
        card.exclusive()
