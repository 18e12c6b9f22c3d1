# The root's linters, less the analyses that would first work through all of Kubernetes' source.
version: "2"
run:
  allow-parallel-runners: true
linters:
  default: none
  enable: [errcheck, errorlint, govet, ineffassign, misspell, nolintlint, revive, unconvert, unused]
  settings:
    govet:
      disable: [inline, lostcancel, printf]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
