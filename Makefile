PYTHON ?= python3
PORT ?= 8000
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
EXTRAS := annotations,backbones,bench,cluster,detection,languages,tensorboard,whisper,dev

.PHONY: setup demo lab test test-slow test-gpu test-oldest lint export results quarto docs site readme

setup: .venv/.installed

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "babycl needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

# The package alone, which is all that the demo needs.
.venv/.minimal: settings.ini setup.py pyproject.toml | .venv/bin/pip
	.venv/bin/python -m pip install --quiet -e .
	touch $@

.venv/.installed: settings.ini setup.py pyproject.toml | .venv/bin/pip
	.venv/bin/python -m pip install --quiet -e '.[$(EXTRAS)]'
	touch $@ .venv/.minimal

demo: .venv/.minimal
	.venv/bin/babycl demo --out demo

lab: setup
	.venv/bin/python -m pip install --quiet jupyterlab
	.venv/bin/jupyter lab --notebook-dir . nbs/00_problem.ipynb

test: setup
	.venv/bin/pytest -n 2 --dist worksteal

test-slow: setup
	.venv/bin/pytest -m slow

# Needs an NVIDIA GPU.
test-gpu: setup
	.venv/bin/pytest tests/test_cuda.py
	.venv/bin/python tests/gpu.py

# The tests, with each requirement at its lower bound. Needs Python 3.11.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	sed -nE 's/^ +([a-z_0-9-]+)>=([0-9.]+).*/\1==\2/p' settings.ini > .venv-oldest/oldest.txt
	.venv-oldest/bin/python -m pip install --quiet -c .venv-oldest/oldest.txt -e '.[$(EXTRAS)]'
	.venv-oldest/bin/pytest -n 2 --dist worksteal

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache --no-logo

# After editing a notebook.
export: setup
	.venv/bin/ruff format --quiet .
	.venv/bin/python tests/outputs.py
	.venv/bin/nbdev-clean
	.venv/bin/nbdev-export
	.venv/bin/python tests/parameter_cells.py

# After changing the scores in nbs/guides/results: writes their tables into the pages and the README.
results: setup
	.venv/bin/python tests/result_tables.py

quarto:
	@quarto --version > /dev/null 2>&1 || { \
	  echo "This needs Quarto. Install it from https://quarto.org/docs/get-started/,"; \
	  echo "or run 'conda install -c conda-forge quarto' in an active environment."; exit 1; }

docs: quarto setup
	.venv/bin/nbdev-docs
	.venv/bin/python tests/check_site.py _docs

# Search needs a server: it does not work from file://.
site: docs
	.venv/bin/python -m http.server $(PORT) --bind 127.0.0.1 --directory _docs

# The README sits one folder above the notebooks that it links to.
readme: quarto setup
	.venv/bin/nbdev-readme
	perl -pi -e 's{(\]\(|src=")([\w/]+\.(ipynb|jpg))}{$$1nbs/$$2}g' README.md
	.venv/bin/python tests/result_tables.py
