"""The settings of Sphinx, which `make docs` runs."""

from hoikernels import __version__

project = "hoikernels"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
smartquotes_action = "D"  # dashes only, as quotes in docstrings are those of Python

myst_heading_anchors = 4  # so that links to headings work here as they do on GitHub

default_role = "py:obj"  # a `name` in a docstring links to that name's entry, if it has one
add_module_names = False
toc_object_entries_show_parents = "hide"
autodoc_default_options = {"members": True}
autodoc_preserve_defaults = True
autodoc_typehints = "none"  # the docstrings give shapes, which say more
napoleon_use_ivar = True
