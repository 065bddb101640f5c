version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - misspell
    - nilnesserr
    - unconvert
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions:
        - crypto/rand.Read # it never returns an error
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable:
    - gofmt
