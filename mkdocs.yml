site_name: linzoo
site_description: Bayesian linear regression, exact beside sampled
strict: true
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
extra_css: [style.css]
hooks: [scripts/render_maths.py]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions:
  - tables
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - pymdownx.snippets: { check_paths: true }
nav:
  - Quick start: index.md
  - analysis.md
  - translating.md
  - choosing.md
  - The models:
      - pairs/reference.md
      - pairs/nig.md
      - pairs/ridge.md
      - pairs/laplace.md
      - pairs/hierarchical_scale.md
      - pairs/horseshoe.md
      - pairs/independent_normal.md
      - pairs/g_prior.md
      - pairs/multilevel.md
      - pairs/student_t.md
      - pairs/heteroskedastic.md
      - pairs/autoregressive.md
  - Using it:
      - questions.md
      - groups.md
      - comparing.md
      - cures.md
      - loo.md
      - selection.md
      - data.md
      - formulas.md
  - With PyMC:
      - templates.md
      - crosscheck.md
      - twin.md
      - gallery.md
      - evidence.md
  - Look-up:
      - api.md
      - cli.md
      - pitfalls.md
      - accuracy.md
      - performance.md
      - architecture.md
