"""Segments the NIfTI files in `--predict_dir`, and writes a mask and a picture for each."""
