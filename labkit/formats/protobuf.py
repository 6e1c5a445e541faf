"""Protobuf classes from a short description, so that no generated code need be kept."""

from typing import Any


def message_classes(syntax: str, messages: dict[str, str]) -> dict[str, Any]:
    """Build each message from fields such as "1:name:string 2:parts:Part*", where * repeats."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    description = descriptor_pb2.FileDescriptorProto(name="labkit.proto", syntax=syntax)
    for name, fields in messages.items():
        message = description.message_type.add(name=name)
        for number, field_name, kind in (field.split(":") for field in fields.split()):
            label = kinds.LABEL_REPEATED if kind.endswith("*") else kinds.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=int(number), label=label)
            if (kind := kind.removesuffix("*")) in messages:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(description)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in messages
    }
