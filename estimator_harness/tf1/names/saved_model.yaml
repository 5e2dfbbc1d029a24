tensorflow.contrib.saved_model:
  ours.contrib.saved_model: get_signature_def_by_key
tensorflow.contrib.saved_model.python.saved_model.signature_def_utils:
  ours.contrib.saved_model: get_signature_def_by_key
tensorflow.contrib.saved_model.python.saved_model.reader:
  tensorflow.python.tools.saved_model_utils: get_saved_model_tag_sets read_saved_model
