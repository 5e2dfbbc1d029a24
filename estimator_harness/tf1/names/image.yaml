tensorflow.contrib.image:
  ours.contrib.image.components: connected_components
  ours.contrib.image.projective: >-
    angles_to_projective_transforms compose_transforms flat_transforms_to_matrices matrices_to_flat_transforms rotate
    transform translate translations_to_projective_transforms
  ours.contrib.image.warps: dense_image_warp interpolate_spline sparse_image_warp
tensorflow.contrib.image.python.ops.distort_image_ops:
  ours.contrib.image.colours: adjust_hsv_in_yiq random_hsv_in_yiq
