site_name: estimator-harness
site_description: A training harness for TF1 tf.estimator research code.
use_directory_urls: false  # The built site can then be opened from the disk.
strict: true
exclude_docs: |
  assets/*.py
  assets/__pycache__/
  assets/make-report-picture

theme:
  name: readthedocs
  highlightjs: false  # highlight.js would be loaded from a CDN. Pygments highlights the code during the build instead.
  navigation_depth: 3
extra_css: [assets/manual.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      # Headings get the same anchors as on GitHub, so that one link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
  - pymdownx.escapeall  # As on GitHub, a backslash escapes any punctuation, such as the < in a flag's help.
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false  # The source is parsed and never imported, so the build needs no TensorFlow.
            extensions: [docs/assets/fence_doctests.py]
            docstring_style: google
            docstring_section_style: list
            heading_level: 3
            members_order: source
            filters: ["!^_"]
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            separate_signature: true
            show_labels: false
            show_source: false

nav:
  - Home: index.md
  - Tutorial:
      - From an old script to an audited run: tutorial.md
  - How-to guides:
      - Running unchanged scripts: how-to/scripts.md
      - Resuming an unchanged script: how-to/resuming-scripts.md
      - Writing a workload: how-to/workloads.md
      - Resuming a run: how-to/resuming.md
      - Branching a run: how-to/branches.md
      - Sweeps: how-to/sweeps.md
      - Auditing and replaying runs: how-to/audit.md
      - Several GPUs and machines: how-to/several-devices.md
      - Running a Horovod script: how-to/horovod-scripts.md
      - A classifier from a few photographs: how-to/photographs.md
      - Classifying images: how-to/classification.md
      - Segmenting volumes: how-to/segmentation.md
      - Cross-validating a segmentation: how-to/cross-validation.md
      - Model Garden networks: how-to/model-garden.md
      - Moving from Assemble-ResNet: how-to/moving/assemble-resnet.md
      - Moving from EfficientNet: how-to/moving/efficientnet.md
      - Moving from UNet3D: how-to/moving/unet3d.md
      - Moving from nnU-Net: how-to/moving/nnunet.md
  - Reference:
      - Command line: reference/command-line.md
      - Flags: reference/flags.md
      - Workload fields: reference/workload-fields.md
      - Python API: reference/api.md
      - The run folder: reference/run-folder.md
      - Runtime settings: reference/runtime.md
      - CPU kernels: reference/cpu-kernels.md
      - Repeatability: reference/repeatability.md
      - The two stacks: reference/stacks.md
      - Old names: reference/tf1-names.md
      - Public repositories: reference/public-repositories.md
      - resnet: reference/resnet.md
      - efficientnet: reference/efficientnet.md
      - Image data: reference/image-data.md
      - unet3d: reference/unet3d.md
      - nnunet: reference/nnunet.md
      - Performance: reference/performance.md
  - Design:
      - Architecture: design/architecture.md
