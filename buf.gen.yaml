version: v2
plugins:
  - local: [node, node_modules/ts-proto/protoc-gen-ts_proto]
    out: libs/api/generated
    strategy: all
    opt:
      - outputServices=grpc-js
      - outputServices=generic-definitions
      - env=node
      - esModuleInterop=true
      - importSuffix=.js
      - oneof=unions-value
      - enumsAsLiterals=true
      - removeEnumPrefix=true
      - unrecognizedEnum=false
      - useExactTypes=false
      - outputJsonMethods=false
      - exportCommonSymbols=false
      - outputIndex=true
