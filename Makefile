# Each target sets up what it needs, in a virtual environment inside this folder.
DEV := .venv
DEMO := .venv-demo

# The first Python that is new enough. pyenv runs none here if it lacks the one in .python-version, unless told another.
IF_NEW := import sys; sys.exit(1) if sys.version_info < (3, 14) else print(sys.executable)
PYTHON ?= $(shell for version in "$$PYENV_VERSION" 3 system; do for python in python3 python3.14 python3.15; do \
	PYENV_VERSION=$$version $$python -c '$(IF_NEW)' 2>/dev/null && exit; done; done)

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
	$(DEV)/bin/lint-imports --no-cache --no-logo
	$(DEV)/bin/mypy

format: $(DEV)/installed
	$(DEV)/bin/ruff format .
	$(DEV)/bin/ruff check --fix .

$(DEV)/installed: EXTRA := dev
$(DEMO)/installed: EXTRA := demo
%/installed: pyproject.toml
	@"$(PYTHON)" -c '$(IF_NEW)' >/dev/null 2>&1 || \
		{ echo "pixfeed needs Python 3.14 or later. Name one, as in: make PYTHON=/path/to/python3.14" >&2; exit 1; }
	"$(PYTHON)" -m venv $*
	$*/bin/python -m pip install --quiet --no-compile --disable-pip-version-check --editable ".[$(EXTRA)]"
	@touch $@
