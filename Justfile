# Install, and run the demo
demo:
    python3 -m venv .venv && .venv/bin/pip install . && .venv/bin/o2u demo

# Install, and run the tests
test:
    python3 -m venv .venv && .venv/bin/pip install -e ".[test]" && .venv/bin/pytest

lint: (_install "lint")
    .venv/bin/ruff check .
    .venv/bin/ruff format --check .
    .venv/bin/mypy
    .venv/bin/lint-imports

# Run benchmarks/NAME.py on DATA, which docs/benchmarks.md describes
bench DATA NAME="quality" *JOBS: (_install "bench")
    .venv/bin/python benchmarks/{{ NAME }}.py {{ quote(DATA) }} {{ JOBS }}

# Write a wheel to dist/
build:
    python3 -m venv .venv && .venv/bin/pip wheel --no-deps --wheel-dir dist .

_install extra:
    python3 -m venv .venv && .venv/bin/pip install -q -e ".[{{ extra }}]"
