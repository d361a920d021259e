"""The wire: the protocol, its generated stubs and a typed client."""
