version: "2"
run:
  # Each checkout has a cache of its own; see the Makefile.
  allow-parallel-runners: true
  build-tags: [e2e, selinux, notest, grpcnotrace]
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nilerr, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    misspell:
      ignore-rules: [artefact, artefacts]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    # Closing what was only read, and printing to a terminal, have no failure to act on.
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
