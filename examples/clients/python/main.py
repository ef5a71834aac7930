#!/usr/bin/env python3
"""Applies a cluster, watches it become Ready, resumes the watch, and reads an error's details.

Usage: main.py HOST:PORT DATA_FOLDER, with the stubs from generate.sh on PYTHONPATH.
"""

import pathlib
import sys

import grpc
from google.protobuf import json_format
from google.rpc import error_details_pb2, status_pb2
from oakum.common.v1 import metadata_pb2, requests_pb2
from oakum.system.v1 import service_pb2 as system_pb2
from oakum.system.v1.service_pb2_grpc import SystemServiceStub
from oakum.topology.v1.service_pb2_grpc import TopologyServiceStub

CLUSTER_JSON = pathlib.Path(__file__).resolve().parent.parent / "cluster.json"


def connect(address, folder):
    ca, key, certificate = (pathlib.Path(folder, name).read_bytes() for name in ("ca.crt", "admin.key", "admin.crt"))
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(ca, key, certificate))


def apply(system, replicas):
    """Returns the cluster's generation."""
    request = json_format.Parse(CLUSTER_JSON.read_text(), system_pb2.ApplyRequest())
    request.resources[-1].cluster.spec.workers.deployments[0].replicas = replicas
    return system.Apply(request, timeout=60).results[-1].generation


def is_ready(cluster, generation):
    return cluster.status.observed_generation >= generation and any(
        condition.type == "Ready" and condition.status == metadata_pb2.CONDITION_STATUS_TRUE
        for condition in cluster.status.conditions
    )


def watch_until_ready(topology, generation, token=""):
    """Prints each size that the cluster is given, and returns a token once it is Ready at that generation."""
    request = requests_pb2.WatchRequest(label_selector="example=clients", resume_token=token)
    watch, replicas = topology.WatchClusters(request, timeout=120), None
    for message in watch:
        for cluster in message.changed:
            wanted = cluster.spec.workers.deployments[0].replicas
            if wanted != replicas:
                print(f"wanted: {wanted}")
            replicas = wanted
            if is_ready(cluster, generation):
                print(f"ready: {cluster.status.ready_machines}")
                watch.cancel()
                return message.resume_token
    raise RuntimeError("the server ended the watch")


def print_details(error):
    # The package grpcio-status does this step as rpc_status.from_call(error).
    status = status_pb2.Status.FromString(dict(error.trailing_metadata()).get("grpc-status-details-bin", b""))
    info, bad_request = error_details_pb2.ErrorInfo(), error_details_pb2.BadRequest()
    for detail in status.details:
        if not detail.Unpack(info):
            detail.Unpack(bad_request)
    print(f"refused: {error.code().name} {info.reason}")
    for violation in bad_request.field_violations:
        print(f"{violation.field}: {violation.description}")


def main(address, folder):
    with connect(address, folder) as channel:
        system, topology = SystemServiceStub(channel), TopologyServiceStub(channel)
        token = watch_until_ready(topology, apply(system, 2))

        # Nothing is watching now, yet the resumed watch sees both edits.
        apply(system, 3)
        watch_until_ready(topology, apply(system, 4), token)

        typo = {"cluster": {"metadata": {"name": "typo"}, "spec": {"class": "basik"}}}
        try:
            system.Apply(system_pb2.ApplyRequest(resources=[typo]), timeout=60)
        except grpc.RpcError as error:
            print_details(error)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
