site_name: handful
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false
nav:
  - Start:
      - Overview: index.md
      - install.md
      - guide.md
      - choosing.md
      - command.md
  - Jobs:
      - training-data.md
      - labelling.md
      - retrieval.md
      - sites.md
      - tables.md
      - diversity.md
  - Going further:
      - approximate.md
      - gpu.md
      - objectives.md
      - optimality.md
      - lab.md
      - migrating.md
  - Measurements:
      - performance.md
      - quality.md
      - usefulness.md
  - Reference:
      - reference.md
      - architecture.md
markdown_extensions:
  - tables
  - fenced_code
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            heading_level: 3
            docstring_options:
              warn_unknown_params: false
