# `make run` trains a first policy. Every target installs libtorch if the machine has none.

GO     ?= go
PYTHON ?= python3
FORM   ?= quick
ARGS   ?=

HAVE_GO := $(shell command -v $(GO))

.PHONY: run build setup test test-python wheel accept lint gpu-tests gpu-check test-gpu bench scaling reproduce

run: setup
	bin/torchmfc train systemic-risk $(ARGS)

# Without Go, the binaries in bin/ must come from `make gpu-tests` on another machine.
build:
ifdef HAVE_GO
	$(GO) build -o bin/torchmfc ./cmd/torchmfc
else
	@test -x bin/torchmfc || { echo "there is neither Go nor a prebuilt bin/torchmfc" >&2; exit 1; }
endif

setup: build
	bin/torchmfc setup

test: setup
	$(GO) test -timeout 20m $(ARGS) ./...
	$(GO) -C docker test ./...

# A Python that has hatchling builds without the network.
wheel:
	GO=$(GO) $(PYTHON) -m pip wheel --no-deps --wheel-dir dist $$($(PYTHON) -c 'import hatchling' 2>/dev/null && echo --no-build-isolation) ./python

test-python: setup
	GO=$(GO) PYTHON=$(PYTHON) scripts/test-python.sh $(ARGS)

# The long checks of accuracy, one package at a time.
accept: setup
	TORCHMFC_ACCEPT=1 $(GO) test -p 1 -timeout 3h -run '^TestAccept' -v $(ARGS) ./...

lint:
	scripts/lint.sh

gpu-tests: build
ifdef HAVE_GO
	GO=$(GO) scripts/gpu-tests.sh build
	$(GO) build -ldflags=-s -o bin/gpu-check ./scripts/gpucheck
endif

# A failed set-up is not the end: the check then records it.
gpu-check: gpu-tests
	-bin/torchmfc setup
	bin/gpu-check $(ARGS)

test-gpu: gpu-tests setup
	scripts/gpu-tests.sh run $(ARGS)
	scripts/gpu-tests.sh sanitize

# PYTHON needs torch, jax and numpy. Here and below, FORM is quick or full.
bench: setup
	$(PYTHON) scripts/bench.py --binary bin/torchmfc --form $(FORM) --json runs/bench-$(FORM).json $(ARGS)

# PYTHON needs the torchmfc package.
scaling: setup
	$(GO) run ./scripts/scaling --torchmfc bin/torchmfc --python $(PYTHON) $(ARGS)

reproduce: setup
	$(GO) run ./scripts/reproduce --torchmfc bin/torchmfc --form $(FORM) --out runs/reproduce-$(FORM) $(ARGS)
