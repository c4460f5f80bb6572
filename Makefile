# Kueue is built this way too, so the two share Go's build cache.
export CGO_ENABLED := 0

FLEET ?= test/fleet/demo.yaml
FOCUS ?=
LABELS ?=
BENCH ?= .
SEED ?= $(shell date +%s)
ROUNDS ?= 20
FUZZTIME ?= 2m
TRACE ?=
PLOTS ?= bin
PROCS ?= $(if $(FOCUS),1,4)
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
IMAGE ?= kaiwo:dev
ARCHS ?= amd64 arm64
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# The newest Kueue that Kaiwo supports. The oldest is the one in go.mod.
NEWEST_KUEUE := 0.19.2
CHART_SOURCES := config/helm/kaiwo/generated
INSTALL := test/tools/install.sh
GENERATED := apis config
# Our own code in modules of its own, which keep its dependencies out of the operator's go.mod.
TOOL_MODULES := test/tools/image test/tools/deviceplugin test/tools/frameworks
IMAGE_DIR := $(CURDIR)/bin/image
IMAGE_BUILD_FLAGS := -trimpath

.DEFAULT_GOAL := help
.PHONY: help demo build image image-push dist test test-unit test-differential test-churn test-e2e test-node test-race
.PHONY: test-newest-kueue test-autoscaling test-fetch
.PHONY: soak fuzz bench bench-placement bench-fetch
.PHONY: lint generate verify verify-compatibility released-archive kuberay sandbox-tools test-tools sandbox-up sandbox-down

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-22s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: sandbox-tools ## Show Kaiwo at work on a simulated GPU fleet
	@test/demo/demo.sh

build: ## Build bin/kaiwo
	go build -o bin/kaiwo ./cmd/kaiwo

# Both programs are static, so the image needs no base. Only kaiwo-fetch needs the CA certificates.
image: ## Build the image of the operator and of its downloads, named IMAGE, for each of ARCHS, as the archive bin/image/kaiwo.tar
	set -e; for arch in $(ARCHS); do \
		GOOS=linux GOARCH=$$arch go build $(IMAGE_BUILD_FLAGS) -buildvcs=false -ldflags='-s -w -X main.stampedVersion=$(VERSION)' \
			-o "$(IMAGE_DIR)/$$arch/" ./cmd/kaiwo ./cmd/kaiwo-fetch; \
		cp LICENSE "$(IMAGE_DIR)/$$arch/"; \
	done
	go -C test/tools/image run . -name=$(IMAGE) -entrypoint=/kaiwo -certificates -archive="$(IMAGE_DIR)/kaiwo.tar" $(PUSH) \
		$(foreach arch,$(ARCHS),"$(arch)=$(IMAGE_DIR)/$(arch)")

image-push: ## Build that image and push it; IMAGE must name the registry
	$(MAKE) image PUSH=-push

dist: ## Build an archive for each of PLATFORMS, and their checksums, in dist/
	rm -rf dist && mkdir dist
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; \
		GOOS=$$os GOARCH=$$arch go build -ldflags='-s -w -X main.stampedVersion=$(VERSION)' -o dist/kaiwo ./cmd/kaiwo; \
		tar -czf dist/kaiwo-$$os-$$arch.tar.gz LICENSE -C dist kaiwo; \
		rm dist/kaiwo; \
	done
	cd dist && $$(command -v sha256sum || echo shasum -a 256) *.tar.gz >SHA256SUMS

test: test-unit test-differential test-churn test-e2e ## Run every test but those of test-newest-kueue, test-autoscaling, test-fetch and test-node

test-unit: ## Run the quick tests, which need no cluster
	go test $(RACE) $$(go list ./... | grep -v -e /test/e2e -e /test/differential -e /test/churn -e /test/node -e /test/autoscaling -e /test/fetch)
	go -C test/tools/image test $(RACE) .

# Go's test cache cannot see that the sandbox builds and runs the operator, hence -count=1.
test-differential: build sandbox-tools ## Compare Kaiwo's model of Kueue with the real Kueue, in a sandbox
	go test $(RACE) -count=1 -timeout=30m ./test/differential

test-churn: build sandbox-tools ## Run a short churn test with a fixed seed, in a sandbox
	go test $(RACE) -count=1 -timeout=30m ./test/churn

soak: build sandbox-tools ## Run a long churn test: ROUNDS of about a minute each, from SEED or a new seed
	go test $(RACE) -count=1 -timeout=0 -v ./test/churn -seed=$(SEED) -rounds=$(ROUNDS)

# Go fuzzes one target at a time. With one worker, the limits on each input's time and memory measure that input alone.
fuzz: ## Run every fuzz target for FUZZTIME
	@set -e; grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z0-9_]*' . | sort | while IFS=': ' read -r file _ target; do \
		echo "$$target in $$(dirname $$file)"; \
		go test -run='^$$' -fuzz="^$$target\$$" -fuzztime=$(FUZZTIME) -fuzzminimizetime=3s -parallel=1 $$(dirname $$file); \
	done

# Each process has a sandbox of its own. Specs mostly wait, so there are more processes than cores.
test-e2e: build sandbox-tools ## Run the end-to-end specs; FOCUS=regexp or LABELS='!slow' picks some, PROCS=1 runs one at a time
	@$(INSTALL) kuberay frameworks helm prometheus released >/dev/null
	go tool ginkgo $(RACE) --procs=$(PROCS) --timeout=40m --label-filter='$(LABELS)' $(if $(FOCUS),--focus="$(FOCUS)") ./test/e2e

test-newest-kueue: ## Run the differential test and the specs that depend on Kueue's behaviour, on the newest Kueue
	KUEUE_VERSION=$(NEWEST_KUEUE) $(MAKE) test-differential test-e2e LABELS=kueue

# Karpenter listens on every interface, so Ginkgo and all that it starts get a network of their own. Downloads come first.
test-autoscaling: PROCS = $(if $(FOCUS),1,2)
test-autoscaling: build sandbox-tools ## Run the specs of elastic pools, with Karpenter; it needs Linux, and FOCUS=regexp picks some
	@$(INSTALL) kuberay karpenter >/dev/null
	go mod download
	go run ./test/sandbox/isolate \
		go tool ginkgo $(RACE) --procs=$(PROCS) --timeout=40m $(if $(FOCUS),--focus="$(FOCUS)") ./test/autoscaling

# The servers have fixed ports, and get a network of their own.
test-fetch: ## Run kaiwo-fetch against SeaweedFS and the emulators of Azure and GCS; it needs Linux, a conda client and npm
	@$(INSTALL) seaweedfs azurite fake-gcs-server >/dev/null
	go mod download
	go run ./test/sandbox/isolate -no-cluster go test -count=1 ./test/fetch

test-node: ## Run the specs that need real containers, on a confined kubelet; it needs Linux, and FOCUS=regexp picks some
	go test -count=1 -timeout=60m ./test/node -v -ginkgo.v $(if $(FOCUS),-ginkgo.focus="$(FOCUS)")

test-race: ## Run every test with the race detector, in the operator too; it needs a C compiler
	$(MAKE) test CGO_ENABLED=1 RACE=-race

bench: sandbox-tools ## Run the benchmarks; BENCH=regexp picks some, TRACE=dir gives a real cluster's nodes
	go test -run='^$$' -bench='$(BENCH)' -benchmem $$(go list ./... | grep -v -e /test/bench -e /test/fetch)
	TRACE='$(abspath $(TRACE))' go test -run='^$$' -bench='$(BENCH)' -benchtime=1x -timeout=2h ./test/bench

bench-fetch: ## Compare kaiwo-fetch with rclone and git on loopback; it needs 8 GB of disk
	@$(INSTALL) seaweedfs rclone >/dev/null
	go mod download
	go run ./test/sandbox/isolate -no-cluster go test -run='^$$' -bench='$(BENCH)' -benchtime=1x -timeout=1h ./test/fetch

bench-placement: ## Compare ways to pick pools and layouts; TRACE=dir replays a trace, PLOTS=dir places the plots
	@go run ./test/placement -trace="$(TRACE)" -plots="$(PLOTS)"

# The linter's cache holds absolute paths, so one that checkouts share reports another checkout's files, without our exclusions.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint: ## Run go vet and golangci-lint
	set -e; bin=$$($(INSTALL) golangci-lint); for module in . $(TOOL_MODULES); do \
		(cd $$module && go vet ./... && "$$bin/golangci-lint" run); \
	done

generate: ## Regenerate deep copies, CRDs, RBAC, webhook configurations, the chart's copies of them and its schema
	bin=$$($(INSTALL) controller-gen) && \
	"$$bin/controller-gen" object crd paths=./apis/... output:crd:dir=config/crd/bases && \
	"$$bin/controller-gen" rbac:roleName=kaiwo-operator paths=./... output:rbac:dir=config/rbac
	go generate ./...
	rm -rf $(CHART_SOURCES) && mkdir -p $(CHART_SOURCES)
	cp -R config/crd/bases $(CHART_SOURCES)/crd
	cp -R config/rbac config/webhook config/manager config/observability $(CHART_SOURCES)
	cd $(CHART_SOURCES) && rm -r */kustomization.yaml webhook/generate manager/namespace.yaml manager/settings.yaml
	"$$($(INSTALL) controller-gen)/controller-gen" rbac:roleName=kaiwo-operator output:rbac:dir=$(CHART_SOURCES)/without-partitioning \
		$$(go list -f 'paths={{.ImportPath}}' ./... | grep -v -e /kaiwo/partitioning -e /kaiwo/test/)

verify: verify-compatibility ## Fail if go.mod or a generated file is out of date, or a change breaks users of the last release
	set -e; for module in . $(TOOL_MODULES); do go -C $$module mod tidy -diff; done
	@before=$$(mktemp -d) && trap 'rm -rf "$$before"' EXIT && cp -R $(GENERATED) "$$before" && \
	$(MAKE) --no-print-directory generate && \
	for dir in $(GENERATED); do \
		diff -ru "$$before/$$dir" "$$dir" || { echo "Generated files were out of date: commit the changes above."; exit 1; }; \
	done

verify-compatibility: build ## Compare the Go API, the CRDs and the command line with those of the last release
	test/tools/released.sh check
	bin=$$($(INSTALL) released) && go run ./test/internal/compat -released-source="$$bin/../source" -released-binary="$$bin/kaiwo"

released-archive: ## Archive the sources of the commit that test/tools/released.sh names
	test/tools/released.sh update

kuberay:
	@$(INSTALL) kuberay >/dev/null

sandbox-tools:
	@$(INSTALL) kubernetes etcd kueue kwok >/dev/null

# These are the programs that only some tests need, and that take long to compile.
test-tools:
	@$(INSTALL) kuberay frameworks karpenter fake-gcs-server >/dev/null
	@KUEUE_VERSION=$(NEWEST_KUEUE) $(INSTALL) kueue >/dev/null

sandbox-up: sandbox-tools kuberay ## Start a sandbox in the background; FLEET=file or none gives its Nodes
	@go run ./test/sandbox/cmd up .sandbox $(filter-out none,$(FLEET)) --kuberay

sandbox-down: ## Stop that sandbox
	@go run ./test/sandbox/cmd down .sandbox
