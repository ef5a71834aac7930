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
    ca = pathlib.Path(folder, "ca.crt").read_bytes()
    key = pathlib.Path(folder, "admin.key").read_bytes()
    certificate = pathlib.Path(folder, "admin.crt").read_bytes()
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(ca, key, certificate))


def apply(system, replicas):
    """Applies cluster.json with the given number of replicas, and returns the cluster's generation."""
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
    watch = topology.WatchClusters(request, timeout=120)
    replicas = None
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
    info = error_details_pb2.ErrorInfo()
    bad_request = error_details_pb2.BadRequest()
    for detail in status.details:
        if not detail.Unpack(info):
            detail.Unpack(bad_request)
    print(f"refused: {error.code().name} {info.reason}")
    for violation in bad_request.field_violations:
        print(f"{violation.field}: {violation.description}")


def main(address, folder):
    with connect(address, folder) as channel:
        system = SystemServiceStub(channel)
        topology = TopologyServiceStub(channel)

        generation = apply(system, 2)
        token = watch_until_ready(topology, generation)

        # No watch is open during these two edits, but a watch that resumes from the token sees both.
        apply(system, 3)
        generation = apply(system, 4)
        watch_until_ready(topology, generation, token)

        # The class's name is misspelt, so the server refuses this cluster and says which field is wrong.
        typo = {"cluster": {"metadata": {"name": "typo"}, "spec": {"class": "basik"}}}
        try:
            system.Apply(system_pb2.ApplyRequest(resources=[typo]), timeout=60)
        except grpc.RpcError as error:
            print_details(error)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
