# What the libraries that the harness installs have removed or changed since 2020.
PIL.Image:
  PIL.Image: ANTIALIAS=LANCZOS CUBIC=BICUBIC LINEAR=BILINEAR
sklearn.cross_validation:
  sklearn.model_selection: cross_val_score train_test_split
sklearn.externals.joblib:
  joblib: "*"
yaml:
  ours.removed.libraries.yaml_5: load load_all
