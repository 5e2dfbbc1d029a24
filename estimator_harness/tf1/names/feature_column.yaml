tensorflow.contrib.feature_column:
  tf.feature_column: >-
    sequence_categorical_column_with_hash_bucket sequence_categorical_column_with_identity
    sequence_categorical_column_with_vocabulary_file sequence_categorical_column_with_vocabulary_list
  ours.contrib.feature_columns.sequences: sequence_input_layer sequence_numeric_column
tensorflow.contrib.feature_column.python.feature_column.sequence_feature_column:
  ours.contrib.feature_columns.sequences: concatenate_context_input
tensorflow.contrib.layers:
  ours.contrib.feature_columns.base: check_feature_columns
  ours.contrib.feature_columns.crossed: SPARSE_FEATURE_CROSS_DEFAULT_HASH_KEY crossed_column
  ours.contrib.feature_columns.encoded: embedding_column one_hot_column shared_embedding_columns
  ours.contrib.feature_columns.models: >-
    input_from_feature_columns sequence_input_from_feature_columns weighted_sum_from_feature_columns
  ours.contrib.feature_columns.numeric: bucketized_column infer_real_valued_columns real_valued_column
  ours.contrib.feature_columns.parsing: >-
    create_feature_spec_for_parsing make_place_holder_tensors_for_base_features parse_feature_columns_from_examples
    parse_feature_columns_from_sequence_examples transform_features
  ours.contrib.feature_columns.sparse: >-
    sparse_column_with_hash_bucket sparse_column_with_integerized_feature sparse_column_with_keys
    sparse_column_with_vocabulary_file weighted_sparse_column
tensorflow.contrib.slim:
  tensorflow.python.feature_column.feature_column: InputLayer
  ours.contrib.feature_columns.crossed: SPARSE_FEATURE_CROSS_DEFAULT_HASH_KEY sparse_feature_cross
