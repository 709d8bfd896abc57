version: "2"
linters:
  default: standard
  enable: [copyloopvar, errorlint, gocritic, misspell, nilerr, revive, unconvert, usetesting]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
