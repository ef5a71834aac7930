#!/bin/sh
# Writes Go stubs into a folder, which has the given import path. Needs protoc, protoc-gen-go and protoc-gen-go-grpc.
set -eu
prefix=${2:?usage: generate.sh FOLDER IMPORT_PATH}
mkdir -p "$1"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")/../../../proto"

# The files name no Go package, so each is given one: oakum/system/v1 becomes systemv1.
options=paths=source_relative
for file in oakum/*/v1/*.proto; do
  folder=${file%/*}
  options="$options,M$file=$prefix/$folder;$(echo "${folder#oakum/}" | tr -d /)"
done
protoc -I . -I ../dist/proto-imports \
  --go_out="$out" --go_opt="$options" --go-grpc_out="$out" --go-grpc_opt="$options" oakum/*/v1/*.proto
