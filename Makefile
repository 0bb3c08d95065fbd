GO ?= go
# Most tests wait for an operator or a timeout, so more of them run at once than there are cores.
TESTFLAGS ?= -vet=off -timeout 25m -parallel 8

# Each package is tested once: with the race detector if it starts a goroutine or imports sync, and otherwise without.
# The packages in NO_RACE are exceptions. They mostly drive other processes, or would need SQLite or gRPC compiled a second time.
NO_RACE ?= ./cli/ ./examples/% ./internal/audit/ ./internal/agent/% ./internal/dashboard/% ./internal/results/history/ ./internal/lab/% ./internal/testing/%
CONCURRENT = $(dir $(shell grep -rlE --include='*.go' --exclude='*_test.go' --exclude-dir=testdata '^[[:space:]]+go [a-z]|"sync(/atomic)?"|/errgroup"' ./*/))
RACE_PACKAGES = $(shell $(GO) list $(filter-out $(NO_RACE),$(subst //,/,$(CONCURRENT))))
PLAIN_PACKAGES = $(filter-out $(RACE_PACKAGES),$(shell $(GO) list ./...))

# Without this tag kustomize brings in Go's plugin package, which makes a binary that is built with cgo 32 MB larger.
TAGS = -tags kustomize_disable_go_plugin_support

.PHONY: build install demo test test-plain test-race test-quick lint generate bench sweep slow e2e fuzz

build: ## bin/operator-chaos
	$(GO) build $(TAGS) -o bin/operator-chaos ./cmd/operator-chaos

install: ## operator-chaos, in Go's folder for programs
	$(GO) install $(TAGS) ./cmd/operator-chaos

demo: build ## an audit of a small operator that has two bugs
	bin/operator-chaos demo

# Tests on a node have no network, so the modules are downloaded first.
test: build ## every test, on real API servers
	$(GO) mod download
	$(GO) run ./internal/testing/withsandbox $(MAKE) --no-print-directory --keep-going --jobs 2 test-plain test-race

test-plain: ## the half of `make test` that runs without the race detector
	@$(GO) test -p 3 $(TESTFLAGS) $(PLAIN_PACKAGES)

# By default the race detector makes every process wait for a second at its exit.
test-race: ## the half of `make test` that runs with it
	@GORACE=atexit_sleep_ms=0 $(GO) test -race -p 2 $(TESTFLAGS) $(RACE_PACKAGES)

test-quick: ## every test that needs no cluster
	$(GO) test -short -p 4 $(TESTFLAGS) ./...

# Each clone has its own cache, because a shared one makes golangci-lint repeat another clone's findings and ignore their nolint comments.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/.lint-cache
lint: ## the type check and golangci-lint, on tests too
	$(GO) build ./...
	$(GO) vet ./...
	golangci-lint run ./...

generate: ## the CRDs, docs/faults.md, the JSON Schema and the OpenAPI description
	$(GO) generate ./...
	$(GO) test ./injectors -run Generated -update
	$(GO) test ./internal/dashboard -run OpenAPI -update

bench: ## the figures of docs/performance.md; it needs an idle machine
	$(GO) test -p 1 -timeout 60m -run '^$$' -bench . -benchtime 1x ./...

e2e: ## scans and audits of prometheus-operator, KubeRay and a new kubebuilder project
	OPERATOR_CHAOS_E2E=1 $(GO) test -timeout 60m -count 1 -v ./e2e

sweep: ## every crash point of a run and of clean
	OPERATOR_CHAOS_SLOW=1 $(GO) test -timeout 2h -count 1 -v ./internal/testing/sweep

slow: ## tests that need an idle machine or many tries, and the build of Kubernetes from Go modules
	OPERATOR_CHAOS_SLOW=1 $(GO) test -p 1 -timeout 40m -count 1 -run 'SteadyPolling|RecordTraces|NobodyHasAsked|BuildFromGoModules|TwentyTimes' ./internal/audit ./runner ./internal/dashboard ./internal/lab/sandbox

fuzz: ## the loader and the journal's decoder, a minute each
	$(GO) test -run '^$$' -fuzz . -fuzztime 1m ./experiments
	$(GO) test -run '^$$' -fuzz . -fuzztime 1m ./backup
