"""Writes a record whose header name is not UTF-8, as C and Go clients can and the Python client cannot."""

import socket
import struct
import time


def _compute_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def _encode_with_length(content):
    assert len(content) < 64, "a longer one needs a real varint"
    return bytes([len(content) * 2]) + content


def send_with_header_name(bootstrap, topic, value, name):
    record = _encode_with_length(
        b"\0\0\0\x01" + _encode_with_length(value) + b"\x02" + _encode_with_length(name) + _encode_with_length(b"1")
    )
    now = int(time.time() * 1000)
    checked = struct.pack(">hiqqqhii", 0, 0, now, now, -1, -1, -1, 1) + record
    batch = struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, _compute_crc32c(checked)) + checked
    request = struct.pack(">hhih", 0, 3, 1, -1) + struct.pack(">hhiih", -1, -1, 30_000, 1, len(topic))
    request += topic.encode() + struct.pack(">iii", 1, 0, len(batch)) + batch
    host, port = bootstrap.split(":")
    with socket.create_connection((host, int(port)), 30) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        reply = connection.makefile("rb").read(24 + len(topic))
    assert reply[-2:] == b"\0\0", f"the broker refused it with error {reply[-2:].hex()}"
