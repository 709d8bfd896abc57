version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  # The handshake carries the version.
  except: [PACKAGE_VERSION_SUFFIX]
