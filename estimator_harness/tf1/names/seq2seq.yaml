tensorflow.contrib.seq2seq:
  ours.contrib.seq2seq.alignments: hardmax monotonic_attention safe_cumprod
  ours.contrib.seq2seq.attention_wrapper: AttentionWrapper AttentionWrapperState
  ours.contrib.seq2seq.beam_decoder: BeamSearchDecoder FinalBeamSearchDecoderOutput
  ours.contrib.seq2seq.beam_step: BeamSearchDecoderOutput BeamSearchDecoderState
  ours.contrib.seq2seq.beams: gather_tree tile_batch
  ours.contrib.seq2seq.decoding: BasicDecoder BasicDecoderOutput Decoder dynamic_decode
  ours.contrib.seq2seq.helpers: CustomHelper GreedyEmbeddingHelper Helper InferenceHelper SampleEmbeddingHelper
  ours.contrib.seq2seq.loss: sequence_loss
  ours.contrib.seq2seq.mechanisms: >-
    AttentionMechanism BahdanauAttention BahdanauMonotonicAttention LuongAttention LuongMonotonicAttention
  ours.contrib.seq2seq.training_helpers: ScheduledEmbeddingTrainingHelper ScheduledOutputTrainingHelper TrainingHelper

# The private parts that subclasses in public code import.
tensorflow.contrib.seq2seq.python.ops.attention_wrapper:
  tensorflow.python.ops.rnn_cell_impl: _zero_state_tensors
  ours.contrib.seq2seq.alignments: >-
    _bahdanau_score=bahdanau_score _luong_score=luong_score _maybe_mask_score=maybe_mask_score
    _monotonic_probability_fn=monotonic_probability_fn _prepare_memory=prepare_memory
  ours.contrib.seq2seq.attention_wrapper: _compute_attention=compute_attention
  ours.contrib.seq2seq.mechanisms: >-
    _BaseAttentionMechanism=BaseAttentionMechanism _BaseMonotonicAttentionMechanism=BaseMonotonicAttentionMechanism
tensorflow.contrib.seq2seq.python.ops.beam_search_decoder:
  ours.contrib.seq2seq.beam_step: >-
    _beam_search_step=beam_search_step _get_scores=get_scores _length_penalty=length_penalty _mask_probs=mask_probs
    attention_probs_from_attn_state get_attention_probs
  ours.contrib.seq2seq.beams: >-
    _maybe_tensor_gather_helper=maybe_tensor_gather_helper _tensor_gather_helper=tensor_gather_helper
    _tile_batch=tile_tensor gather_tree_from_array
tensorflow.contrib.seq2seq.python.ops.beam_search_ops:
  ours.contrib.seq2seq.beams: gather_tree
tensorflow.contrib.seq2seq.python.ops.decoder:
  tensorflow.python.ops.rnn: _transpose_batch_time
  tensorflow.python.ops.rnn_cell_impl: _zero_state_tensors
  ours.contrib.seq2seq.decoding: _create_zero_outputs=create_zero_outputs
tensorflow.contrib.seq2seq.python.ops.helper:
  tensorflow.python.ops.rnn: _transpose_batch_time
  ours.contrib.seq2seq.sampling: bernoulli_sample categorical_sample
  ours.contrib.seq2seq.training_helpers: _unstack_ta=unstack_ta
