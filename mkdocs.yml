site_name: handful
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false
nav:
  - Overview: index.md
  - guide.md
  - recipes.md
  - command.md
  - approximate.md
  - objectives.md
  - optimality.md
  - lab.md
  - performance.md
  - migrating.md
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
