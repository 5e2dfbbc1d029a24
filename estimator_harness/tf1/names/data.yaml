tensorflow.contrib.data:
  tf.data: Iterator
  tf.data.experimental: >-
    AUTOTUNE Counter CsvDataset Optional RandomDataset Reducer SqlDataset TFRecordWriter bucket_by_sequence_length
    choose_from_datasets copy_to_device dense_to_sparse_batch enumerate_dataset get_next_as_optional get_single_element
    group_by_reducer group_by_window ignore_errors make_csv_dataset make_saveable_from_iterator map_and_batch
    parallel_interleave parse_example_dataset prefetch_to_device rejection_resample sample_from_datasets scan
    shuffle_and_repeat unbatch unique
  ours.contrib.data.transformations: >-
    assert_element_shape batch_and_drop_remainder padded_batch_and_drop_remainder reduce_dataset sliding_window_batch
    sloppy_interleave
  ours.contrib.data.examples: make_batched_features_dataset read_batch_features
  ours.contrib.data.checkpointing: CheckpointInputPipelineHook
  ours.contrib.data.early_dataset: Dataset FixedLengthRecordDataset TFRecordDataset TextLineDataset
tensorflow.contrib.data.python.ops.dataset_ops:
  tf.data: Iterator
  ours.contrib.data.early_dataset: Dataset FixedLengthRecordDataset TFRecordDataset TextLineDataset
tensorflow.contrib.data.python.ops.threadpool:
  ours.contrib.data.threadpool: PrivateThreadPool override_threadpool
