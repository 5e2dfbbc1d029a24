tensorflow.contrib.summary:
  tensorflow.python.ops.summary_ops_v2: >-
    SummaryWriter all_summary_ops=all_v2_summary_ops always_record_summaries audio create_file_writer
    create_summary_file_writer eval_dir flush generic graph=graph_v1 histogram image import_event initialize
    never_record_summaries record_summaries_every_n_global_steps scalar should_record_summaries
    summary_writer_initializer_op
tensorflow.contrib.tensorboard.plugins.projector:
  tensorboard.plugins.projector: EmbeddingInfo ProjectorConfig SpriteMetadata
  ours.contrib.projector: visualize_embeddings
tensorflow.contrib.tensorboard.plugins.projector.projector_config_pb2:
  tensorboard.plugins.projector.projector_config_pb2: "*"
tensorflow.contrib.deprecated:
  tensorflow.python.ops.logging_ops: >-
    audio_summary histogram_summary image_summary merge_all_summaries merge_summary scalar_summary
