"""Finding, checking, reading and preprocessing labelled images."""
