import os

from hypothesis import settings

# Tests open no connection beyond loopback, and some import onnxruntime before Rondel can set this.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Small networks gain nothing from more threads, and on a busy machine they wait for each other.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

pytest_plugins = ["tests.databases"]
