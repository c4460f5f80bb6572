version: "2"

run:
  timeout: 20m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - forbidigo
    - ginkgolinter
    - gocognit
    - gocritic
    - godox
    - intrange
    - lll
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(time\.(Now|Since|Until)|v1\.Now)$
          msg: read the controller's clock, so that a test can set it
    ginkgolinter:
      forbid-focus-container: true
    gocognit:
      min-complexity: 25
    lll:
      line-length: 140
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
        - name: dot-imports
          arguments:
            - allowed-packages:
                - github.com/onsi/ginkgo/v2
                - github.com/onsi/gomega
                - github.com/kaiwo-scheduling/kaiwo/test/internal/harness
                - github.com/kaiwo-scheduling/kaiwo/partitioning/internal/clustertest
        - name: file-length-limit
          arguments:
            - max: 400
    # Which of Kaiwo's own packages each may import. A name is declared with & where it is first used.
    depguard:
      rules:
        apis:
          list-mode: lax
          files: ["**/apis/**/*.go", "!$test"]
          allow:
            - &apis github.com/kaiwo-scheduling/kaiwo/apis
          deny:
            - &ours {pkg: github.com/kaiwo-scheduling/kaiwo, desc: "see the table of packages in docs/architecture.md"}
        vram:
          list-mode: lax
          files: ["**/vram/*.go", "!$test"]
          allow: [*apis]
          deny: &pure
            - *ours
            - {pkg: sigs.k8s.io/controller-runtime, desc: "this package is pure, with no client, clock or I/O"}
        inspect:
          list-mode: lax
          files: ["**/flavors/inspect/*.go", "!$test"]
          allow:
            - *apis
            - &vram github.com/kaiwo-scheduling/kaiwo/vram$
          deny: *pure
        podspec:
          list-mode: lax
          files: ["**/flavors/podspec/*.go", "!$test"]
          allow:
            - *apis
            - *vram
            - &inspect github.com/kaiwo-scheduling/kaiwo/flavors/inspect$
          deny: *pure
        quota:
          list-mode: lax
          files: ["**/flavors/internal/quota/*.go", "!$test"]
          allow: [*apis, *vram, *inspect]
          deny: *pure
        elastic:
          list-mode: lax
          files: ["**/flavors/internal/elastic/*.go", "!$test"]
          allow: [*apis, *vram, *inspect]
          deny: *pure
        flavors:
          list-mode: lax
          files: ["**/flavors/*.go", "!$test"]
          allow:
            - *apis
            - &elastic github.com/kaiwo-scheduling/kaiwo/flavors/internal/elastic$
            - &quota github.com/kaiwo-scheduling/kaiwo/flavors/internal/quota$
            - *vram
            - *inspect
            - &podspec github.com/kaiwo-scheduling/kaiwo/flavors/podspec$
            - &kmm github.com/kaiwo-scheduling/kaiwo/flavors/kmm$
          deny: [*ours]
        records:
          list-mode: lax
          files: ["**/flavors/inventory/internal/records/*.go", "!$test"]
          allow:
            - *apis
            - *elastic
            - *quota
            - *vram
            - *inspect
            - *podspec
            - &flavors github.com/kaiwo-scheduling/kaiwo/flavors$
          deny: *pure
        pools:
          list-mode: lax
          files: ["**/flavors/inventory/internal/pools/*.go", "!$test"]
          allow:
            - *apis
            - *elastic
            - *vram
            - *inspect
            - *podspec
            - &records github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/records$
          deny: *pure
        queueing:
          list-mode: lax
          files: ["**/flavors/inventory/internal/queueing/*.go", "!$test"]
          allow:
            - *apis
            - *quota
            - *vram
            - *podspec
            - *flavors
            - *records
            - &pools github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/pools$
          deny: *pure
        solve:
          list-mode: lax
          files: ["**/flavors/inventory/internal/solve/*.go", "!$test"]
          allow:
            - *apis
            - *vram
            - *inspect
            - *podspec
            - *records
            - *pools
            - &queueing github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/queueing$
          deny: *pure
        whatif:
          list-mode: lax
          files: ["**/flavors/inventory/internal/whatif/*.go", "!$test"]
          allow:
            - *apis
            - *vram
            - *inspect
            - *flavors
            - *podspec
            - *records
            - *pools
            - *queueing
            - &solve github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/solve$
          deny: *pure
        inventory:
          list-mode: lax
          files: ["**/flavors/inventory/*.go", "!$test"]
          allow:
            - *apis
            - *vram
            - *inspect
            - *podspec
            - *flavors
            - *records
            - *pools
            - *queueing
            - *solve
            - &whatif github.com/kaiwo-scheduling/kaiwo/flavors/inventory/internal/whatif$
          deny: [*ours]
        expand:
          list-mode: lax
          files: ["**/webhooks/expand/*.go", "!$test"]
          allow: [*apis, *vram, *inspect, *podspec]
          deny: *pure
        claims:
          list-mode: lax
          files: ["**/webhooks/claims/*.go", "!$test"]
          allow: [*apis, *inspect, *podspec, *flavors]
          deny: [*ours]
        webhooks:
          list-mode: lax
          files: ["**/webhooks/*.go", "!$test"]
          allow:
            - *apis
            - *vram
            - *podspec
            - &inventory github.com/kaiwo-scheduling/kaiwo/flavors/inventory$
            - &expand github.com/kaiwo-scheduling/kaiwo/webhooks/expand$
          deny: [*ours]
        queueguard:
          list-mode: lax
          files: ["**/webhooks/queueguard/*.go", "!$test"]
          allow: [*apis, *inventory]
          deny: [*ours]
        parent:
          list-mode: lax
          files: ["**/workloads/internal/parent/*.go", "!$test"]
          allow: [*apis]
          deny: [*ours]
        child:
          list-mode: lax
          files: ["**/workloads/internal/child/*.go", "!$test"]
          allow:
            - *apis
            - *expand
            - &parent github.com/kaiwo-scheduling/kaiwo/workloads/internal/parent$
          deny: [*ours]
        render:
          list-mode: lax
          files: ["**/workloads/internal/render/*.go", "!$test"]
          allow:
            - *apis
            - *vram
            - *inspect
            - *podspec
            - *flavors
            - *inventory
            - *expand
            - *parent
            - &child github.com/kaiwo-scheduling/kaiwo/workloads/internal/child$
          deny: *pure
        standby:
          list-mode: lax
          files: ["**/workloads/internal/standby/*.go", "!$test"]
          allow: [*apis, *vram, *podspec, *inventory, *parent, *child]
          deny: *pure
        reminder:
          list-mode: lax
          files: ["**/workloads/internal/reminder/*.go", "!$test"]
          allow: [*apis, *inventory]
          deny: [*ours]
        scaleup:
          list-mode: lax
          files: ["**/workloads/internal/scaleup/*.go", "!$test"]
          allow: [*apis, *podspec, *inventory]
          deny: [*ours]
        controller:
          list-mode: lax
          files: ["**/workloads/internal/controller/*.go", "!$test"]
          allow:
            - *apis
            - &scaleup github.com/kaiwo-scheduling/kaiwo/workloads/internal/scaleup$
            - *vram
            - *podspec
            - *inventory
            - *parent
            - *child
            - &render github.com/kaiwo-scheduling/kaiwo/workloads/internal/render$
            - github.com/kaiwo-scheduling/kaiwo/workloads/internal/standby$
          deny: [*ours]
        workloads:
          list-mode: lax
          files: ["**/workloads/*.go", "!$test"]
          allow:
            - *apis
            - *vram
            - *inventory
            - &claims github.com/kaiwo-scheduling/kaiwo/webhooks/claims$
            - *parent
            - *child
            - *render
            - &controller github.com/kaiwo-scheduling/kaiwo/workloads/internal/controller$
            - github.com/kaiwo-scheduling/kaiwo/workloads/internal/reminder$
            - *scaleup
          deny: [*ours]
        driver:
          list-mode: lax
          files: ["**/partitioning/driver/*.go", "!$test"]
          allow: [*apis, *vram, *inspect]
          deny: [*ours]
        planner:
          list-mode: lax
          files: ["**/partitioning/planner/*.go", "!$test"]
          allow: [*apis, *vram, *inventory]
          deny: *pure
        partitioning-helpers:
          list-mode: lax
          files: ["**/partitioning/internal/{configmap,report,state}/*.go", "!$test"]
          allow:
            - *apis
            - *flavors
            - &driver github.com/kaiwo-scheduling/kaiwo/partitioning/driver$
          deny: [*ours]
        partitioning-watches:
          list-mode: lax
          files: ["**/partitioning/internal/watches/*.go", "!$test"]
          allow:
            - *apis
            - *flavors
            - *driver
            - &state github.com/kaiwo-scheduling/kaiwo/partitioning/internal/state$
          deny: [*ours]
        drivers:
          list-mode: lax
          files: ["**/partitioning/{dcm,mig}/*.go", "!$test"]
          allow:
            - *apis
            - *vram
            - *inspect
            - *driver
            - *kmm
            - &configmap github.com/kaiwo-scheduling/kaiwo/partitioning/internal/configmap$
          deny: [*ours]
        managers:
          list-mode: lax
          files: ["**/partitioning/internal/managers/*.go", "!$test"]
          allow:
            - *apis
            - *inspect
            - *driver
            - &dcm github.com/kaiwo-scheduling/kaiwo/partitioning/dcm$
            - &mig github.com/kaiwo-scheduling/kaiwo/partitioning/mig$
          deny: [*ours]
        partitioning-shared:
          list-mode: lax
          files: ["**/partitioning/internal/{occupancy,profile,selection}/*.go", "!$test"]
          allow:
            - *apis
            - *vram
            - *inspect
            - *podspec
            - *flavors
            - *inventory
            - *driver
            - &managers github.com/kaiwo-scheduling/kaiwo/partitioning/internal/managers$
            - &report github.com/kaiwo-scheduling/kaiwo/partitioning/internal/report$
            - &selection github.com/kaiwo-scheduling/kaiwo/partitioning/internal/selection$
            - *state
            - &watches github.com/kaiwo-scheduling/kaiwo/partitioning/internal/watches$
          deny: [*ours]
        partitioning-controllers:
          list-mode: lax
          files: ["**/partitioning/internal/{node,plan,policy}/*.go", "!$test"]
          allow:
            - *apis
            - *vram
            - *inspect
            - *podspec
            - *flavors
            - *inventory
            - *driver
            - &planner github.com/kaiwo-scheduling/kaiwo/partitioning/planner$
            - *managers
            - &occupancy github.com/kaiwo-scheduling/kaiwo/partitioning/internal/occupancy$
            - &profile github.com/kaiwo-scheduling/kaiwo/partitioning/internal/profile$
            - *report
            - *selection
            - *state
            - *watches
          deny: [*ours]
        partitioning:
          list-mode: lax
          files: ["**/partitioning{,/internal/controllers}/*.go", "!$test"]
          allow:
            - *apis
            - *inventory
            - *managers
            - *occupancy
            - *profile
            - *report
            - &node github.com/kaiwo-scheduling/kaiwo/partitioning/internal/node$
            - &plan github.com/kaiwo-scheduling/kaiwo/partitioning/internal/plan$
            - &policy github.com/kaiwo-scheduling/kaiwo/partitioning/internal/policy$
            - &controllers github.com/kaiwo-scheduling/kaiwo/partitioning/internal/controllers$
          deny: [*ours]
    staticcheck:
      dot-import-whitelist:
        - github.com/onsi/ginkgo/v2
        - github.com/onsi/gomega
  exclusions:
    presets:
      - std-error-handling
    rules:
      - {linters: [lll], source: "^\\s*// \\+kubebuilder:"}
      - {linters: [forbidigo], path: "(^|/)(cmd|test|clustertest)/|_test\\.go$"}

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/kaiwo-scheduling/kaiwo

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
