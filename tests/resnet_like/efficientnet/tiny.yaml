stem_base_filters: 8
top_base_filters: 16
bn_momentum: 0.5
blocks:
  - {input_filters: 8, output_filters: 8, kernel_size: 3, num_repeat: 1, expand_ratio: 1, fused_conv: true}
  - {input_filters: 8, output_filters: 16, kernel_size: 3, num_repeat: 1, expand_ratio: 2, strides: [2, 2], fused_conv: true}
  - {input_filters: 16, output_filters: 16, kernel_size: 3, num_repeat: 1, expand_ratio: 2, se_ratio: 0.25}
