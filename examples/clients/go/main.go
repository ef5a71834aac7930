// Applies a cluster, watches it become Ready, resumes the watch, and reads an error's details.
//
// Usage: main HOST:PORT DATA_FOLDER CLUSTER_JSON
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	commonv1 "example/gen/oakum/common/v1"
	systemv1 "example/gen/oakum/system/v1"
	topologyv1 "example/gen/oakum/topology/v1"
)

// must ends the program if a call has failed, which keeps this example short.
func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func connect(address, folder string) *grpc.ClientConn {
	authority := x509.NewCertPool()
	authority.AppendCertsFromPEM(must(os.ReadFile(filepath.Join(folder, "ca.crt"))))
	admin := must(tls.LoadX509KeyPair(filepath.Join(folder, "admin.crt"), filepath.Join(folder, "admin.key")))
	config := &tls.Config{RootCAs: authority, Certificates: []tls.Certificate{admin}}
	return must(grpc.Dial(address, grpc.WithTransportCredentials(credentials.NewTLS(config))))
}

// apply applies the JSON file with the given number of replicas, and returns the cluster's generation.
func apply(ctx context.Context, system systemv1.SystemServiceClient, path string, replicas uint32) uint64 {
	request := &systemv1.ApplyRequest{}
	if err := protojson.Unmarshal(must(os.ReadFile(path)), request); err != nil {
		log.Fatal(err)
	}
	last := len(request.Resources) - 1
	request.Resources[last].GetCluster().Spec.Workers.Deployments[0].Replicas = &replicas
	return must(system.Apply(ctx, request)).Results[last].Generation
}

func isReady(cluster *topologyv1.Cluster, generation uint64) bool {
	for _, condition := range cluster.GetStatus().GetConditions() {
		if condition.Type == "Ready" && condition.Status == commonv1.ConditionStatus_CONDITION_STATUS_TRUE {
			return cluster.Status.ObservedGeneration >= generation
		}
	}
	return false
}

// watchUntilReady prints each size that the cluster is given, and returns a token once it is Ready at that generation.
func watchUntilReady(ctx context.Context, topology topologyv1.TopologyServiceClient, generation uint64, token string) string {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watch := must(topology.WatchClusters(ctx, &commonv1.WatchRequest{LabelSelector: "example=clients", ResumeToken: token}))
	var replicas uint32
	for {
		message := must(watch.Recv())
		for _, cluster := range message.Changed {
			if wanted := cluster.Spec.Workers.Deployments[0].GetReplicas(); wanted != replicas {
				fmt.Println("wanted:", wanted)
				replicas = wanted
			}
			if isReady(cluster, generation) {
				fmt.Println("ready:", cluster.Status.ReadyMachines)
				return message.ResumeToken
			}
		}
	}
}

func printDetails(refusal *status.Status) {
	for _, detail := range refusal.Details() {
		switch detail := detail.(type) {
		case *errdetails.ErrorInfo:
			fmt.Println("refused:", code.Code(refusal.Code()), detail.Reason)
		case *errdetails.BadRequest:
			for _, violation := range detail.FieldViolations {
				fmt.Printf("%s: %s\n", violation.Field, violation.Description)
			}
		}
	}
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: main HOST:PORT DATA_FOLDER CLUSTER_JSON")
	}
	connection := connect(os.Args[1], os.Args[2])
	defer connection.Close()
	system := systemv1.NewSystemServiceClient(connection)
	topology := topologyv1.NewTopologyServiceClient(connection)
	path := os.Args[3]

	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()

	generation := apply(ctx, system, path, 2)
	token := watchUntilReady(ctx, topology, generation, "")

	// No watch is open during these two edits, but a watch that resumes from the token sees both.
	apply(ctx, system, path, 3)
	generation = apply(ctx, system, path, 4)
	watchUntilReady(ctx, topology, generation, token)

	// The class's name is misspelt, so the server refuses this cluster and says which field is wrong.
	typo := &topologyv1.Cluster{Metadata: &commonv1.Metadata{Name: "typo"}, Spec: &topologyv1.ClusterSpec{Class: "basik"}}
	resource := &systemv1.Resource{Kind: &systemv1.Resource_Cluster{Cluster: typo}}
	_, err := system.Apply(ctx, &systemv1.ApplyRequest{Resources: []*systemv1.Resource{resource}})
	printDetails(status.Convert(err))
}
