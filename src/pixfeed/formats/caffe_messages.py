"""The messages of Caffe's protobuf schema that we use, built at run time.

Generated code would tie us to one protobuf release, and would clash with pycaffe's own in the default pool.
"""

from functools import cache
from types import ModuleType
from typing import Any, Literal, NamedTuple

from pixfeed.extras import require
from pixfeed.formats.binary import FilePath, damaged


class Field(NamedTuple):
    name: str
    number: int
    type: str
    """A scalar type as a .proto file spells it, or a key of `MESSAGES`."""
    label: Literal["optional", "repeated", "packed"] = "optional"


MESSAGES = {
    "Datum": [
        Field("channels", 1, "int32"),
        Field("height", 2, "int32"),
        Field("width", 3, "int32"),
        Field("data", 4, "bytes"),
        Field("label", 5, "int32"),
        Field("float_data", 6, "float", "repeated"),
        Field("encoded", 7, "bool"),
    ],
    "BlobShape": [Field("dim", 1, "int64", "packed")],
    "BlobProto": [
        Field("num", 1, "int32"),
        Field("channels", 2, "int32"),
        Field("height", 3, "int32"),
        Field("width", 4, "int32"),
        Field("data", 5, "float", "packed"),
        Field("shape", 7, "BlobShape"),
        Field("double_data", 8, "double", "packed"),
    ],
}


def protobuf(module: str) -> ModuleType:
    return require(f"google.protobuf.{module}", extra="caffe", purpose="Using Caffe's files")


@cache
def _classes() -> dict[str, Any]:
    descriptors = protobuf("descriptor_pb2")
    kinds = descriptors.FieldDescriptorProto
    file = descriptors.FileDescriptorProto(name="caffe.proto", package="caffe", syntax="proto2")
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for field in fields:
            label = kinds.LABEL_OPTIONAL if field.label == "optional" else kinds.LABEL_REPEATED
            added = message.field.add(name=field.name, number=field.number, label=label)
            if field.type in MESSAGES:
                added.type, added.type_name = kinds.TYPE_MESSAGE, f".caffe.{field.type}"
            else:
                added.type = kinds.Type.Value(f"TYPE_{field.type.upper()}")
            if field.label == "packed":
                added.options.packed = True
    pool = protobuf("descriptor_pool").DescriptorPool()
    pool.Add(file)
    make_class = protobuf("message_factory").GetMessageClass
    return {name: make_class(pool.FindMessageTypeByName(f"caffe.{name}")) for name in MESSAGES}


def new_message(kind: str, /, **values: Any) -> Any:
    """A message of the type `kind`, a key of `MESSAGES`."""
    return _classes()[kind](**values)


def parse_message(kind: str, data: bytes, name: FilePath) -> Any:
    """The message in `data`. `name` tells the user where the bytes came from."""
    message = new_message(kind)
    try:
        message.ParseFromString(data)
    except protobuf("message").DecodeError:
        raise damaged(name, f"({len(data):,} bytes) is cut short or is no Caffe {kind}") from None
    return message
