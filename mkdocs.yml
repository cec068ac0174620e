site_name: dali_sampletrack
site_dir: build/site
use_directory_urls: false
hooks: [docs/site/hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, dali_sampletrack]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# The hook gives the site the repository's layout, so these paths start at its root.
nav:
  - Home: README.md
  - docs/install.md
  - Guides:
      - Images: docs/guide-images.md
      - Volumes: docs/guide-volumes.md
      - Tokens: docs/guide-tokens.md
      - The cloud: docs/guide-cloud.md
  - Reading:
      - docs/readers.md
      - docs/data.md
      - docs/formats.md
      - docs/order.md
      - docs/storage.md
      - docs/gds.md
  - Training:
      - docs/iterator.md
      - docs/weights.md
      - docs/samplers.md
      - docs/distributed.md
      - docs/trainers.md
  - Look up:
      - docs/reference.md
      - docs/stored-formats.md
      - docs/performance.md
      - CHANGELOG.md
  - The project:
      - docs/testing.md
      - CONTRIBUTING.md
      - docs/architecture.md

theme:
  name: material
  font: false # The reader's own, so that the site loads nothing from elsewhere.
  features: [navigation.sections, navigation.footer, content.code.copy, toc.follow]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: teal }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: teal }
extra_css: [docs/site/style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search:
      separator: '[\s\-.,:=()\[\]"]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/site/untyped.py]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_labels: false
            show_attribute_values: false
            separate_signature: true
            line_length: 80
            merge_init_into_class: true
            members_order: source
            group_by_category: false
            filters: ["!^_", "^__(getitem|len|next)__$"]
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
