"""Reads and writes the files in `model_dir`, with one module for each kind of file.

Reading a local run folder never imports TensorFlow.

To add a kind of file:

1. Write a module with the file's `FILE_NAME` and the functions that read and write it; `hparams.py` is a short example.
   Write with `storage.files.write`, or with `storage.json_lines.append` for a log, so a kill leaves no half file.
2. Add one `FileKind` to `KINDS` in `contents.py`. That entry makes the file known to `--clean`, to the move to
   `previous/` and to the clearing of unfinished writes.
3. Call the writer from the `Recorder` in `engine/training/`, which writes on rank 0 only and off the training thread.
4. Describe the file in `docs/reference/run-folder.md`.

A file that only one workload writes needs none of this: name it in that workload's `own_files`.
"""
