version: v2
modules:
  - path: proto
    lint:
      use: [STANDARD, COMMENTS]
      # Every kind shares the Get, List and Watch requests, and Get returns the resource itself.
      except: [RPC_REQUEST_RESPONSE_UNIQUE, RPC_REQUEST_STANDARD_NAME, RPC_RESPONSE_STANDARD_NAME]
    breaking:
      use: [FILE]
  # Filled from npm packages by scripts/build.mjs.
  - path: dist/proto-imports
    lint:
      ignore: [dist/proto-imports]
