tensorflow.contrib.legacy_seq2seq:
  ours.contrib.legacy_seq2seq.decoders: attention_decoder embedding_attention_decoder embedding_rnn_decoder rnn_decoder
  ours.contrib.legacy_seq2seq.losses: model_with_buckets sequence_loss sequence_loss_by_example
  ours.contrib.legacy_seq2seq.models: >-
    basic_rnn_seq2seq embedding_attention_seq2seq embedding_rnn_seq2seq embedding_tied_rnn_seq2seq tied_rnn_seq2seq
tensorflow.contrib.legacy_seq2seq.python.ops.seq2seq:
  ours.contrib.legacy_seq2seq.decoders: _extract_argmax_and_embed=extract_argmax_and_embed
  ours.contrib.rnn.linear: Linear
