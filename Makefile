# Each cargo call covers the workspace and its tests, so that all of them share one build of the dependencies.
.PHONY: help tools programs build lint test test-unit test-clients test-proxy test-kubernetes test-migration test-dist dist image demo down crds docs fixtures bench drill soak fuzz
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' Makefile

tools: ## Install what the other targets need (they also do it themselves)
	@scripts/need cargo cc javac mvn go python3 shellcheck prometheus promtool
	tests/clients/build
	tests/peer/apache-rocketmq classpath 4-tools >/dev/null

programs: ## Build the programs, and the tests that run them, into target/debug
	@scripts/need cargo cc
	cargo build --locked --workspace --bins --test processes --test kubernetes

build: ## Build those and the unit tests
	@scripts/need cargo cc
	cargo build --locked --workspace --all-targets

lint: ## Check formatting, clippy, shell scripts, the Go and Python drivers and the chart
	@scripts/need cargo cc go
	cargo fmt --all --check
	rustfmt --edition 2024 --check fuzz/targets/*.rs
	cargo clippy --locked --workspace --all-targets -- -D warnings
	scripts/lint-shell
	cd tests/clients/go && go vet . && ! gofmt -l . | grep .
	scripts/lint-python
	tests/kubelab/lint-chart

test: test-unit test-clients test-kubernetes ## Run every tier of tests

test-unit: build ## Unit, property and simulation tests
	cargo test --locked --workspace --lib --bins
	cargo test --locked --workspace --exclude gantry-tests --test '*'
	cargo test --locked --workspace --doc

test-clients: programs ## The official Java, Go and Python clients against real processes; ONLY=word picks tests
	scripts/test-clients $(ONLY)

test-proxy: build ## The tests of the gRPC SDKs against Apache's proxy, to compare
	scripts/test-proxy

test-kubernetes: programs ## The operator on real Kubernetes
	tests/kubelab/test $(ONLY)

test-migration: build ## Move in from Apache's real brokers, and on Kubernetes; RECORD=1 renews the recorded stores
	scripts/test-migration
	tests/kubelab/test moving::

dist: ## Make a release's files in target/dist; IMAGE=REGISTRY/gantry names the image that they install
	scripts/dist

test-dist: dist ## Install from those files on the local Kubernetes; RECORD=1 adds this version's fixtures
	tests/kubelab/test-dist
	$(if $(RECORD),scripts/test-clients releases::record --ignored)

image: ## Build the image gantry:dev on the local Kubernetes
	@scripts/need cargo cc
	tests/kubelab/image

demo: ## Start a local Kubernetes, install Gantry, send and consume
	@scripts/need cargo cc
	tests/kubelab/demo

down: ## Stop the local Kubernetes
	tests/kubelab/kubelab down

crds: build ## Generate the CRDs from the Rust types
	target/debug/gantry-operator crds --out crds
	cp crds/*.yaml charts/gantry/files/

docs: build ## Generate the manual's tables of keys and fields from the comments in the code
	REWRITE_DOCS=1 cargo test --locked --workspace --test manual

fixtures: build tools ## Record the wire fixtures again from the official clients and Apache's servers
	target/debug/capture-fixtures

bench: build ## Measure Gantry and Apache RocketMQ side by side; ONLY=native picks a part
	scripts/bench $(ONLY)

drill: build ## Measure what clients see of each fault, on the local Kubernetes; ARGS=--help shows the options
	scripts/drill $(ARGS)

soak: build ## Inject random faults for MINUTES (20), and count what happens
	scripts/drill --soak $(or $(MINUTES),20) $(ARGS)

fuzz: ## Fuzz each parser for MINUTES (3) of CPU time; ONLY=sql picks targets
	scripts/fuzz $(or $(MINUTES),3) $(ONLY)
