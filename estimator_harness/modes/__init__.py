"""One launch from its start to its end, in each mode: training, evaluation, export, dry run and benchmark."""
