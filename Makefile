PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

# Without cached bytecode, each pytest worker compiles every test module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-web test-programs lint test-agents test-cluster soak bench clean

$(READY): pyproject.toml
	@echo "Installing moot and its test tools into .venv"
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(BIN)/moot:
	@echo "Installing moot into .venv"
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .

demo: $(BIN)/moot
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python docs/examples/demo.py

test: $(READY)
	$(BIN)/pytest --numprocesses 4 --dist worksteal -m "not browser and not slow" $(ARGS)

test-slow: $(READY)
	$(BIN)/pytest --numprocesses 4 --dist worksteal -m "slow and not browser" $(ARGS)

test-web: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m browser tests/gateway/web $(ARGS)

test-programs: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist worksteal tests/programs $(ARGS)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/pyright

test-agents: $(READY)
	$(BIN)/python -m tests.agents --numprocesses 3 --dist worksteal $(ARGS)

test-cluster: $(READY)
	$(BIN)/pytest --numprocesses 4 --dist worksteal tests/cluster $(ARGS)
	$(BIN)/pytest --numprocesses 3 --dist worksteal --postgres tests/actors $(ARGS)

soak: $(READY)
	$(BIN)/python -m tests.simulation --seeds 10000
	$(BIN)/python -m tests.simulation --seeds 300 --steps 40
	$(BIN)/python -m tests.soak
	$(BIN)/python -m tests.cluster.soak
	MOOT_EVERY_FAULT=1 $(BIN)/pytest --numprocesses auto tests/durability tests/coding/test_crashes.py
	$(BIN)/python -m tests.agents tests/agents/soak_provider_outage.py

bench: $(READY)
	$(BIN)/python -m tests.benchmarks $(ARGS)

clean:
	rm -rf .venv .cache build dist *.egg-info
