from tests.app.harness import in_tmp_path  # noqa: F401
