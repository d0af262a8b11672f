site_name: tanjit
site_dir: build/site
theme:
  name: readthedocs
  highlightjs: false # it would be loaded from the network
extra_css: [site.css]
hooks: [docs/site_hooks.py]
exclude_docs: |
  /*.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Overview: index.md
  - Start: [install.md, first-fit.md, from-numba.md, from-jax.md, examples.md]
  - Use: [guide.md, python-calls.md, derivatives.md, checking.md, odes.md, solvers.md, sparse.md, inspect.md, constexpr.md, cache.md, interop.md, xla.md, cuda.md, spirv.md]
  - Look up: [api.md, limits.md, functions.md, performance.md]
  - Inside: [stages.md, ir.md, architecture.md, CONTRIBUTING.md]
