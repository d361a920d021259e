"""The labeling service, its gRPC and HTTP endpoints, and the round coordinator."""
