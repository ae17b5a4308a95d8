"""A backup is checked in a stream, however that is cut into chunks."""

import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nacl.secret import SecretBox

from pulumi_keelson.operations.snapshots import Examination, examine

KEY, OTHER_KEY = b"k" * 32, b"o" * 32


def stored_secret(key, size=200):
    value = b"k8s:enc:secretbox:v1:keelson:" + SecretBox(key).encrypt(b"s" * size, b"n" * 24)
    length, varint = len(value), b""
    while length > 0x7F:
        varint, length = varint + bytes([length & 0x7F | 0x80]), length >> 7
    return b"*" + varint + bytes([length]) + value


def snapshot(*values):
    content = b"\0" * 50 + b"".join(values) + b"\0" * 50
    return content + hashlib.sha256(content).digest()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.sampled_from([1, 58, 59, 200, 20_000]), st.integers(7, 500), st.sampled_from([KEY, OTHER_KEY, None])
)
def test_only_the_right_key_fits_wherever_the_chunks_end(size, step, key):
    data, step = snapshot(stored_secret(KEY, size)), step + size // 20
    chunks = [data[start : start + step] for start in range(0, len(data), step)]
    assert examine(chunks, key) == Examination(is_whole=True, fits_key=key == KEY)


def test_any_key_fits_a_backup_without_encrypted_secrets():
    assert examine([snapshot(b"k8s\0plain")], KEY).fits_key


def test_a_torn_value_in_a_freed_page_does_not_count_against_the_key():
    assert examine([snapshot(stored_secret(KEY)[:-9] + b"\0" * 9, stored_secret(KEY))], KEY).fits_key


@pytest.mark.parametrize("damaged", [b"", snapshot()[:-1], b"x" + snapshot()[1:]], ids=range(3))
def test_damage_is_found(damaged):
    assert not examine([damaged], KEY).is_whole
