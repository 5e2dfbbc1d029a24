"""Lists the private functions through which TensorFlow's Python code changes files."""

_FILE_IO = "tensorflow.python.lib.io._pywrap_file_io"
FILE_WRITERS = [
    *((_FILE_IO, name, 0, "") for name in ("DeleteFile", "DeleteRecursively", "RenameFile", "WritableFile")),
    *((_FILE_IO, name, 0, "") for name in ("CreateDir", "RecursivelyCreateDir")),
    *((_FILE_IO, name, 1, "") for name in ("CopyFile", "RenameFile")),
    ("tensorflow.python.lib.io.tf_record", "TFRecordWriter.__init__", 1, "path"),
    ("tensorflow.python.training.saver", "Saver.save", 2, "save_path"),
    ("tensorflow.python.summary.writer.event_file_writer", "EventFileWriter.__init__", 1, "logdir"),
    ("tensorflow.python.checkpoint.checkpoint", "TrackableSaver.save", 1, "file_prefix"),
    ("tensorflow.python.ops.gen_summary_ops", "create_summary_file_writer", 1, "logdir"),
]
"""Each row has a module, a function in it, and the place and name of an argument that is a changed path."""
