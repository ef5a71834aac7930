#!/usr/bin/env python3
"""A small external provider for oakum. It needs the packages grpcio and grpcio-tools.

It keeps one file for each instance, and leaves the machines themselves to a program of yours:

    PROGRAM start ID NAME ZONE   with a shell script on standard input, to run as root on the new host;
                                 it prints the host's addresses, if it knows them
    PROGRAM stop ID

Both must be safe to repeat. Exit status 75 from start means that the zone is full.
"""

import argparse
import collections
import hashlib
import json
import pathlib
import subprocess
import sys
import threading
from concurrent import futures

import grpc

sys.path.append(str(pathlib.Path(__file__).resolve().parent.parent / "proto"))
instances = grpc.protos("oakum/provider/v1/instance.proto")
messages, services = grpc.protos_and_services("oakum/provider/v1/provider.proto")

ZONE_IS_FULL = 75


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class Provider(services.ProviderServiceServicer):
    def __init__(self, folder: pathlib.Path, program: str, zones: list[str]) -> None:
        self.folder = folder
        self.program = program
        self.zones = zones
        # A call may be repeated while the first still runs.
        self.locks: dict[pathlib.Path, threading.Lock] = collections.defaultdict(threading.Lock)

    def path(self, owner: str, machine_uid: str) -> pathlib.Path:
        """Each owner has a folder, so none can see or stop another's instances."""
        return self.folder / digest(owner) / f"{digest(machine_uid)}.json"

    def save(self, path: pathlib.Path, record: dict) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".draft").write_text(json.dumps(record))
        path.with_suffix(".draft").replace(path)

    def call(self, context: grpc.ServicerContext, *args: str, script: str = "") -> subprocess.CompletedProcess:
        result = subprocess.run([self.program, *args], input=script, capture_output=True, text=True)
        zone_is_full = args[0] == "start" and result.returncode == ZONE_IS_FULL
        if result.returncode != 0 and not zone_is_full:
            context.abort(grpc.StatusCode.UNAVAILABLE, f"{args[0]} failed: {result.stderr.strip()[-500:]}")
        return result

    def Describe(self, request, context):
        return messages.DescribeResponse(zones=self.zones)

    def StartInstance(self, request, context):
        spec = request.spec
        path = self.path(request.account.owner, spec.machine_uid)
        with self.locks[path]:
            # The record comes first, so that a crash leaves nothing that StopInstance would not find.
            if not path.exists():
                self.save(path, {"id": f"py-{path.stem[:16]}", "machine_uid": spec.machine_uid, "zone": spec.zone})
            record = json.loads(path.read_text())
            if "addresses" not in record:
                result = self.call(context, "start", record["id"], spec.name, record["zone"], script=spec.boot.script)
                if result.returncode == ZONE_IS_FULL:
                    path.unlink()
                    context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, f"the zone {record['zone']} is full")
                record["addresses"] = result.stdout.split()
                self.save(path, record)
            return instances.Instance(**record)

    def ListInstances(self, request, context):
        found = []
        for path in self.path(request.account.owner, "").parent.glob("*.json"):
            try:
                found.append(instances.Instance(**json.loads(path.read_text())))
            except FileNotFoundError:
                pass  # It has just been stopped.
        return messages.ListInstancesResponse(instances=found)

    def StopInstance(self, request, context):
        path = self.path(request.account.owner, request.machine_uid)
        with self.locks[path]:
            if path.exists():
                self.call(context, "stop", json.loads(path.read_text())["id"])
                path.unlink()
        return messages.StopInstanceResponse()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program")
    parser.add_argument("--folder", type=pathlib.Path, required=True, help="where the records are kept")
    parser.add_argument("--port", type=int, default=7500, help="on loopback, with no TLS; 0 picks a free one")
    parser.add_argument("--zone", action="append", default=[], help="can be repeated")
    options = parser.parse_args()

    server = grpc.server(futures.ThreadPoolExecutor(32))
    services.add_ProviderServiceServicer_to_server(Provider(options.folder, options.program, options.zone), server)
    port = server.add_insecure_port(f"127.0.0.1:{options.port}")
    server.start()
    print(f"listening on 127.0.0.1:{port}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
