#!/bin/sh
# Writes Go stubs into FOLDER, which your program imports as IMPORT_PATH.
# It needs protoc, protoc-gen-go and protoc-gen-go-grpc.
set -eu
prefix=${2:?usage: generate.sh FOLDER IMPORT_PATH}
mkdir -p "$1"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")/../../../proto"

# The .proto files name no Go package, so each is given one. For example, oakum/system/v1 becomes systemv1.
options=paths=source_relative
for file in oakum/*/v1/*.proto; do
  folder=${file%/*}
  options="$options,M$file=$prefix/$folder;$(echo "${folder#oakum/}" | tr -d /)"
done
protoc -I . -I ../dist/proto-imports \
  --go_out="$out" --go_opt="$options" --go-grpc_out="$out" --go-grpc_opt="$options" oakum/*/v1/*.proto
