version: v2
modules:
  - path: internal/wire
lint:
  use: [STANDARD]
  # The messages live beside their Go package, and the handshake carries the version.
  except: [PACKAGE_DIRECTORY_MATCH, PACKAGE_VERSION_SUFFIX]
