# uv comes from the PATH, or else is installed into .tools.
UV := $(or $(shell command -v uv),.tools/bin/uv)
NEEDS_UV := $(filter .tools/%,$(UV))

# The tests start hundreds of servers. Without cached bytecode, each would compile Django again.
unexport PYTHONDONTWRITEBYTECODE

PYTEST := $(UV) run --frozen pytest -n 4 --dist loadfile
EXAMPLE := $(UV) run --frozen --no-dev --group example docs/example/manage.py

.PHONY: run example quick test test-slow test-all lint chaos bench

run: $(NEEDS_UV)
	$(UV) run --frozen --no-dev manage.py serve $(ARGS)

example: $(NEEDS_UV)
	$(EXAMPLE) seed
	$(EXAMPLE) serve $(ARGS)

quick: $(NEEDS_UV)
	$(PYTEST) -n 2 -m "not (slow or processes or thorough)" $(ARGS)

test: $(NEEDS_UV)
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(NEEDS_UV)
	$(PYTEST) -m slow $(ARGS)

test-all: $(NEEDS_UV)
	$(PYTEST) $(ARGS)

lint: $(NEEDS_UV)
	$(UV) run --frozen ruff check .
	$(UV) run --frozen ruff format --check .
	$(UV) run --frozen mypy
	$(UV) run --frozen lint-imports

chaos: $(NEEDS_UV)
	$(UV) run --frozen python -m tests.chaos $(ARGS)

bench: $(NEEDS_UV)
	$(UV) run --frozen --group bench python -m tests.bench $(ARGS)

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
