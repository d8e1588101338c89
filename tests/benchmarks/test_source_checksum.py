from benchmarks.source_checksum import source_checksum


def test_the_source_checksum_follows_code_and_not_prose(tmp_path):
    def checksum(text):
        (tmp_path / "part.py").write_text(text)
        return source_checksum([tmp_path])

    assert checksum('"""One."""\nx = 1') == checksum('"""Two."""\nx = (1)  # why')
    assert checksum('x = "a"') != checksum('x = "b"')
