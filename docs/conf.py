"""Sphinx's settings for `make docs`. The source folder is the repository's root, so that links work on both sites."""

project = "numbakernels"
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/*.rst"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", project
default_role = "code"
myst_heading_anchors = 3
autodoc_default_options = {"members": True, "imported-members": True}
autodoc_typehints = "none"  # the docstrings give the types
napoleon_use_ivar = True
