import pytest

from pyro_models.data.readers import read_input
from pyro_models.errors import InputError


@pytest.fixture
def read(tmp_path):
    """read(text or bytes) saves it as a file and reads that."""

    def save_and_read(content, name="input.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_input(tmp_path / name, **options)

    return save_and_read


@pytest.fixture
def refusal():
    """refusal(function, ...) is the message of the one-line InputError that the call must raise."""

    def message(function, *arguments, **options):
        with pytest.raises(InputError) as caught:
            function(*arguments, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return message
