PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: setup demo test test-slow lint export readme

setup: .venv/.installed

.venv/.installed: settings.ini setup.py pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "babycl needs Python 3.11 or later: try make PYTHON=python3.11")'
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet -e '.[annotations,backbones,bench,cluster,detection,tensorboard,whisper,dev]'
	touch $@

demo: setup
	.venv/bin/babycl demo --out demo

test: setup
	.venv/bin/pytest -n 2 --dist worksteal

test-slow: setup
	.venv/bin/pytest -m slow

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

# After editing a notebook.
export: setup
	.venv/bin/ruff format --quiet .
	.venv/bin/nbdev-clean
	.venv/bin/nbdev-export

# Needs Quarto. The README sits one folder above the notebooks that it links to.
readme: setup
	.venv/bin/nbdev-readme
	perl -pi -e 's{\]\((\w+\.ipynb)}{](nbs/$$1}g' README.md
