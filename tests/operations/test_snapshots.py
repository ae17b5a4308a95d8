"""A backup is checked in a stream, however that is cut into chunks."""

import base64
import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nacl.secret import SecretBox

from pulumi_keelson.operations.snapshots import examine
from pulumi_keelson.protocol.keyring import SecretsKey

KEY, OTHER_KEY = b"k" * 32, b"o" * 32


def named(key, name="keelson"):
    return SecretsKey(name, base64.b64encode(key).decode())


def lacking(data, *keys):
    return examine([data], keys).lacks(keys)


def stored_secret(key, size=200, name="keelson"):
    value = f"k8s:enc:secretbox:v1:{name}:".encode() + SecretBox(key).encrypt(b"s" * size, b"n" * 24)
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
    offered = [named(key)] if key else []
    found = examine(chunks, offered)
    assert (found.is_whole, found.lacks(offered)) == (True, set() if key == KEY else {"keelson"})


def test_any_key_fits_a_backup_without_encrypted_secrets():
    assert not lacking(snapshot(b"k8s\0plain"), named(KEY))


def test_a_torn_value_in_a_freed_page_does_not_count_against_the_key():
    assert not lacking(snapshot(stored_secret(KEY)[:-9] + b"\0" * 9, stored_secret(KEY)), named(KEY))


def test_a_backup_from_the_middle_of_a_rotation_needs_both_keys():
    data, later = (
        snapshot(stored_secret(KEY), stored_secret(OTHER_KEY, name="keelson-1")),
        named(OTHER_KEY, "keelson-1"),
    )
    assert (lacking(data, named(KEY)), lacking(data, named(KEY), later)) == ({"keelson-1"}, set())


def test_of_the_keys_that_share_a_name_each_is_found_that_opens_a_secret():
    offered = [named(KEY), named(OTHER_KEY), named(b"x" * 32)]
    assert examine([snapshot(stored_secret(KEY), stored_secret(OTHER_KEY))], offered).keys == set(offered[:2])


@pytest.mark.parametrize("damaged", [b"", snapshot()[:-1], b"x" + snapshot()[1:]], ids=range(3))
def test_damage_is_found(damaged):
    assert not examine([damaged], []).is_whole
