from tests.support.model_bench import bench  # noqa: F401
