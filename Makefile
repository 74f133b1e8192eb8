# Each target sets up what it needs, in a virtual environment inside this folder.
PYTHON ?= python3
DEV := .venv
DEMO := .venv-demo

# Through the environment and unexpanded, so that spaces, quotes and $ in a folder's name stay text.
export DEMO_DATA := $(value DATA)
unexport DATA

# Only what is imported gets compiled, and then once. Compiling all of PyTorch would take minutes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint format

demo: $(DEMO)/installed
	$(DEMO)/bin/python examples/demo.py $${DEMO_DATA:+"$$DEMO_DATA"}

test: $(DEV)/installed
	$(DEV)/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadscope $(ARGS)

lint: $(DEV)/installed
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/lint-imports --no-cache
	$(DEV)/bin/mypy

format: $(DEV)/installed
	$(DEV)/bin/ruff format .
	$(DEV)/bin/ruff check --fix .

$(DEV)/installed: EXTRA := dev
$(DEMO)/installed: EXTRA := demo
%/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "pixfeed needs Python 3.14 or later. Name one, as in: make PYTHON=python3.14")'
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet --no-compile --disable-pip-version-check --editable ".[$(EXTRA)]"
	@touch $@
