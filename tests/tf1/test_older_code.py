"""What no recorded case can hold: it needs files of its own, or a release older than those of the recording."""

import json

import pytest
from google.protobuf import descriptor_pb2, text_format
from support.command_line import program

COLORS = 'name: "colors.proto" enum_type { name: "Color" value { name: "RED" } value { name: "BLUE" number: 200 } }'
BOXES = """
name: "boxes.proto" dependency: "colors.proto"
message_type {
  name: "Box"
  field { name: "color" number: 1 label: LABEL_OPTIONAL type: TYPE_ENUM type_name: ".Color" }
  nested_type { name: "Corner" field { name: "x" number: 1 label: LABEL_OPTIONAL type: TYPE_INT32 default_value: "3" } }
}
"""
OLD_FILE = """
from google.protobuf import descriptor as _descriptor
{imports}
DESCRIPTOR = _descriptor.FileDescriptor(name="any.proto", package="", serialized_pb={definition})
_FIRST = _descriptor.{kind}(
  name="First")
"""
TODAYS_GIN = """
def configurable(name, allowlist=None, denylist=None):
    return [name, allowlist, denylist]
external_configurable = register = configurable
"""
SCRIPT = """
import json
import gin.config
import pandas as pd
import tensorflow as tf
from protos import boxes_pb2

with tf.name_scope("loss", [tf.ones(1)]):
    scoped = tf.constant(1, name="one")
box = boxes_pb2.Box(color=boxes_pb2.colors__pb2.BLUE)
table = pd.DataFrame({"a": [1], "b": [2]})
print(json.dumps({
    "gin": gin.config.configurable("model", whitelist=["rate"], blacklist=["inputs"]),
    "scope": scoped.op.name,
    "messages": [boxes_pb2.Box.FromString(box.SerializeToString()).color, boxes_pb2.Box.Corner().x],
    "arrays": [each.tolist() for each in (table.as_matrix(), table.as_matrix(["b"]), table["a"].get_values())],
}))
"""


def serialized(text):
    return text_format.Parse(text, descriptor_pb2.FileDescriptorProto()).SerializeToString()


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("older")
    (folder / "protos").mkdir()
    as_text = f"_b({serialized(COLORS).decode('latin1')!a})"
    (folder / "protos/colors_pb2.py").write_text(OLD_FILE.format(imports="", definition=as_text, kind="EnumDescriptor"))
    imports = "from protos import colors_pb2 as colors__pb2"
    boxes = OLD_FILE.format(imports=imports, definition=serialized(BOXES), kind="Descriptor")
    (folder / "protos/boxes_pb2.py").write_text(boxes)
    (folder / "gin").mkdir()
    (folder / "gin/__init__.py").touch()
    (folder / "gin/config.py").write_text(TODAYS_GIN)
    (folder / "script.py").write_text(SCRIPT)
    return json.loads(program("run", "--tf1", "script.py", cwd=folder).stdout)


def test_tensors_in_place_of_a_scopes_default_name(seen):
    assert seen["scope"] == "loss/one"


def test_files_from_an_old_protoc(seen):
    assert seen["messages"] == [200, 3]


def test_a_table_as_a_matrix(seen):
    assert seen["arrays"] == [[[1, 2]], [[2]], [1]]


def test_gins_old_arguments(seen):
    assert seen["gin"] == ["model", ["rate"], ["inputs"]]
