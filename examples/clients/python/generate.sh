#!/bin/sh
# Writes Python stubs into the given folder. It needs grpcio-tools, in python3 or the interpreter that PYTHON names.
set -eu
mkdir -p "${1:?usage: generate.sh FOLDER}"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")/../../.."

"${PYTHON:-python3}" -m grpc_tools.protoc -I proto -I dist/proto-imports \
  --python_out="$out" --pyi_out="$out" --grpc_python_out="$out" \
  proto/oakum/*/v1/*.proto dist/proto-imports/google/rpc/*.proto
