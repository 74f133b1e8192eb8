"""Other programs' files, assembled byte by byte without the code under test."""

import struct

import numpy as np

V1, V2, V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA


def nd_array(shape, data=b"", version=V2, dtype=0, storage=0):
    n = len(shape)
    if version == "legacy":
        head = struct.pack(f"<I{n}I", n, *shape)
    elif version == V1:
        head = struct.pack(f"<II{n}q", V1, n, *shape)
    else:
        head = struct.pack(f"<Iii{n}q", version, storage, n, *shape)
    return head + struct.pack("<iii", 1, 0, dtype) + data


def nd_file(*arrays, names=()):
    named = b"".join(struct.pack("<Q", len(name)) + name for name in names)
    return struct.pack("<QQQ", 0x112, 0, len(arrays)) + b"".join(arrays) + struct.pack("<Q", len(names)) + named


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def packed(field, data):
    return varint(field * 8 + 2) + varint(len(data)) + data


def blob_axes(*sizes):
    return b"".join(varint(8 * field) + varint(size) for field, size in enumerate(sizes, 1))


def blob_shape(*sizes):
    return packed(7, packed(1, b"".join(map(varint, sizes))))


def i32(*numbers):
    return struct.pack(f"<{len(numbers)}i", *numbers)


def t7_text(text):
    return i32(len(text)) + text.encode()


def t7_string(text):
    return i32(2) + t7_text(text)


def t7_number(number):
    return struct.pack("<id", 1, number)


def t7_table(reference, *values, **named):
    pairs = [t7_number(n) + value for n, value in enumerate(values, 1)]
    pairs += [t7_string(key) + value for key, value in named.items()]
    return i32(3, reference, len(pairs)) + b"".join(reversed(pairs))


def t7_object(reference, name, body=b"", versioned=True):
    return i32(4, reference) + t7_text("V 1") * versioned + t7_text(f"torch.{name}") + body


def t7_tensor(reference, values, shape=None, strides=(1,), offset=1, kind="Double", long="q", versioned=True):
    shape = (len(values),) if shape is None else shape
    elements = struct.pack(f"<{long}", len(values)) + np.asarray(values).tobytes()
    storage = t7_object(reference + 1, f"{kind}Storage", elements, versioned)
    view = struct.pack(f"<i{2 * len(shape) + 1}{long}", len(shape), *shape, *strides, offset)
    return t7_object(reference, f"{kind}Tensor", view + storage, versioned)


def npy_file(header, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data
