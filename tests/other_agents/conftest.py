from tests.support.package_user import new_server, server, user  # noqa: F401
