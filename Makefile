# Tools that the tests need are installed into .cache, or through the system's packages.
export PATH := $(CURDIR)/.cache/bin:$(CURDIR)/node_modules/.bin:$(PATH)
# The linter caches findings with the absolute paths of their files, and reads //nolint comments from those paths.
# A cache shared between clones would report findings in a clone that has changed or gone.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/golangci-lint

PROTOVALIDATE := github.com/bufbuild/protovalidate@v1.2.2
FROZEN := internal/e2e/formats/testdata
GENERATED := clients/go/gatehousev1 web-sdk/src/gen clients/panel/dist docs/reference/procedures.md docs/reference/settings.md
TEST_TOOLS := postgres versitygw curl jq sqlite3 chromium-headless-shell node_modules
OPS_TOOLS := postgres18 chromium tofu centrifugo nginx syslog-ng victoria-logs systemd-analyze promtool minio garage \
	litewitness witnessctl otlp-receiver helm kubectl etcd kube-apiserver kube-controller-manager \
	podman docker-registry caddy pebble pebble-challtestsrv busybox miniflux pdns_server python3
# Go would cache a result without knowing that the test builds the binary. Tests mostly wait for servers.
# `make lint` vets.
GOTESTFLAGS ?= -count=1 -parallel 6 -vet=off
GO_TEST_OPS = go test -tags ops -timeout 40m $(GOTESTFLAGS)
OPS := ./internal/e2e/ops
# Slow tests that stay beside the helpers of a quick suite.
SLOW_FILES = $(shell grep -rlx --include '*_test.go' --exclude-dir ops '//go:build ops' ./internal)
FUZZTIME ?= 5m
BENCH = -run '^$$' -bench . -benchtime 1x -timeout 60m $(BENCHFLAGS)

.PHONY: build modules test test-e2e test-packages test-web test-ops lint generate contract check-generated bench fuzz dist freeze

build: ## The binary, in this folder
	CGO_ENABLED=0 go build -o gatehouse ./cmd/gatehouse

modules: ## The programs of the modules that are written in Go, in deploy/modules
	scripts/modules deploy

test: ## Every suite but the slow ones, on SQLite and PostgreSQL
	@scripts/install $(TEST_TOOLS) python3
	go build -o .cache/test/gatehouse ./cmd/gatehouse
	@scripts/with-scratch $(MAKE) --no-print-directory --keep-going --jobs 3 test-e2e test-packages test-web

# With -o, Go keeps each test binary, and links it again only after a change. Two packages of the same name
# can't share that folder. The benchmarks' packages hold no tests. The suites that wait most go first.
test-e2e:
	@go test $(GOTESTFLAGS) -p 2 -o .cache/test/e2e/ ./internal/e2e/deployment ./internal/e2e/people ./internal/e2e/...

test-packages:
	@go test $(GOTESTFLAGS) -p 1 -o .cache/test/packages/ $$(go list ./internal/... | grep -vE '/internal/(e2e|bench)/')
	@go test $(GOTESTFLAGS) -p 1 -o .cache/test/clients/ ./clients/... ./cmd/...

test-web:
	@scripts/npm-run test -- --exclude '**/*.slow.test.ts'

# The soak starts first, because it is the longest. The hostile traffic needs the machine to itself.
test-ops: third_party/protovalidate ## The slow suites: outside programs, drills and long random histories
	@scripts/install $(TEST_TOOLS) $(OPS_TOOLS)
	$(GO_TEST_OPS) -p 3 $(OPS)/soak $$(go list -tags ops $(OPS)/... | grep -vE '/(soak|hostile)$$')
	$(GO_TEST_OPS) -p 2 -run "^($$(sed -nE 's/^func (Test[[:alnum:]_]+).*/\1/p' $(SLOW_FILES) | paste -sd '|' -))$$" $(sort $(dir $(SLOW_FILES)))
	scripts/npm-run test -- .slow.test.ts
	$(GO_TEST_OPS) $(OPS)/hostile

bench: ## Every benchmark, one at a time. BENCHFLAGS=-short is quicker.
	@scripts/install postgres versitygw node_modules nginx traefik caddy chromium-headless-shell jq
	cd internal/bench/peers && go test $(BENCH) .
	go test -p 1 $(BENCH) ./internal/bench/...
	PANEL_BENCH=1 scripts/npm-run test

fuzz: ## Each fuzz target, for FUZZTIME. `make test` replays their seeds, and any input that once failed.
	@git grep -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
		go test "./$${file%/*}" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 50x || exit; done

dist: node_modules third_party/protovalidate ## Binaries, images, the packed SDK and the OpenAPI description, in dist/
	@scripts/install jq
	scripts/dist

lint: node_modules third_party/protovalidate ## Linters and the type checker
	@scripts/install golangci-lint
	golangci-lint run
	cd internal/bench/peers && golangci-lint run
	cd internal/openapi && golangci-lint run
	buf lint proto
	buf format --diff --exit-code proto
	for frozen in $(FROZEN)/v*/contract.binpb; do buf breaking proto --exclude-imports --against $$frozen || exit; done
	npm run lint

contract: node_modules third_party/protovalidate ## Go and TypeScript from proto/
	buf format --write proto
	buf generate

generate: contract ## Everything that is generated and committed
	go generate ./...
	npm run build

freeze: node_modules third_party/protovalidate ## Stores what this version writes, as VERSION=vN, for all later ones to open
	go test -tags ops ./internal/e2e/formats -run TestFreeze -freeze $(VERSION)
	buf build proto --exclude-source-info -o $(FROZEN)/$(VERSION)/contract.binpb

check-generated: generate
	@test -z "$$(git status --porcelain -- $(GENERATED))" || \
		{ git status --short -- $(GENERATED); echo 'Generated files are stale: commit what `make generate` wrote.'; exit 1; }

node_modules: package-lock.json
	npm ci --no-audit --no-fund
	@touch $@

third_party/protovalidate:
	go mod download $(PROTOVALIDATE)
	mkdir -p $@/buf/validate
	install -m 644 "$$(go env GOMODCACHE)/$(PROTOVALIDATE)/proto/protovalidate/buf/validate/validate.proto" $@/buf/validate/
