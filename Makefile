# One set of flags for build, vet, lint and test: any other would compile Kubernetes again.
# The tag e2e only adds the end-to-end tests.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath -buildvcs=false -tags=selinux,notest,grpcnotrace -gcflags=all=-dwarf=false
E2E_TAGS := -tags=e2e,selinux,notest,grpcnotrace
# Vet is left to `make lint`, so that the tests do not wait for its analysis of every dependency.
GO_TEST := go test -vet=off
# Nodes spend much of their time waiting, so more tests run at once than a small machine has cores.
PARALLEL ?= 4
E2E := HYPERPACK=$(CURDIR)/build/hyperpack HYPERPACK_DIST=$(CURDIR)/dist $(GO_TEST) $(E2E_TAGS) -count=1 -v -parallel=$(PARALLEL)

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
GO_BUILD := go build -ldflags '-s -w -X hyperpack/internal/cli.stampedVersion=$(VERSION)'
PLATFORM := $(shell go env GOOS)-$(shell go env GOARCH)

.PHONY: release release-bundled build archive test e2e e2e-long e2e-containerd2 e2e-systems conformance bench lint generate clean

release: build ## the default release, in dist/; ARGS go to `hyperpack build`
	build/hyperpack build $(ARGS)

build: ## build/hyperpack
	$(GO_BUILD) -o build/hyperpack ./cmd/hyperpack

archive: ## hyperpack itself, for GOOS and GOARCH, as build/hyperpack-OS-ARCH.tar.gz
	$(GO_BUILD) -o build/hyperpack-$(PLATFORM)/hyperpack ./cmd/hyperpack
	cp -R LICENSE README.md CHANGELOG.md docs build/hyperpack-$(PLATFORM)/
	tar -C build -czf build/hyperpack-$(PLATFORM).tar.gz hyperpack-$(PLATFORM)

# To cache a result, go test would check each of the millions of files that the node's tests open, which takes longer than they do.
test: ## needs only Go
	$(GO_TEST) -count=1 -timeout=30m ./...

e2e: release ## needs root, and the programs that .ci/run installs; RUN selects tests
	$(E2E) -p=1 -timeout=$(or $(TIMEOUT),60m) -run='$(RUN)' -skip='^TestLong' ./e2e/...

e2e-long: release ## the tests named TestLong, which take hours; RUN selects among them
	$(E2E) -timeout=$(or $(TIMEOUT),5h) -run='$(or $(RUN),^TestLong)' ./e2e

e2e-containerd2: release ## the node tests on the next Debian's containerd; RUN selects others
	TESTNODE_NEWER=containerd/forky $(E2E) -timeout=$(or $(TIMEOUT),60m) \
		-run='$(or $(RUN),^TestNode|^TestLoader|^TestUpgrade)' -skip='^TestLong' ./e2e

e2e-systems: ## makes the test nodes' systems now, which otherwise the first test does
	$(E2E) -run='^TestSystemsAreMade$$' ./e2e/testnode

# With RUNTIME=bundled the release has `runtime: true`, and the nodes have no containerd of their own.
conformance: $(if $(RUNTIME),release-$(RUNTIME),release) ## Kubernetes' own suite; FOCUS selects tests, RERUN=1 the last run's failures
	HYPERPACK_DIST=$(CURDIR)/$(if $(RUNTIME),build/$(RUNTIME)/)dist CONFORMANCE_REPORTS=$(CURDIR)/build/conformance/$(or $(RUNTIME),host) \
		$(GO_TEST) $(E2E_TAGS) -count=1 -v -timeout=$(or $(TIMEOUT),5h) -run='^TestLongConformance$$' ./e2e/conformance

release-bundled: build
	mkdir -p build/bundled
	echo 'runtime: true' >build/bundled/hyperpack.yaml
	build/hyperpack build -f build/bundled/hyperpack.yaml -o build/bundled/dist $(ARGS)

bench: release ## hyperpack beside its peers; needs what e2e does
	$(E2E) -timeout=3h -run='^$$' -bench='$(or $(RUN),.)' -benchtime=1x -p=1 ./e2e ./e2e/network

# The linter finds cached results by content but stores them with absolute paths, so another
# checkout's results would be reported without their nolint comments. Each location has its own cache.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/build/lint-cache$(CURDIR)
lint:
	go vet $(E2E_TAGS) ./...
	golangci-lint run ./...
	cd cmd/hyperkube && golangci-lint run ./...

generate: ## after a change in cmd/hyperkube, or to what it imports
	go test ./internal/pack/compile -run=TestGeneratedFilesAreCurrent -update
	cd cmd/hyperkube && go list -mod=mod -deps ./... >/dev/null

clean:
	rm -rf build dist
