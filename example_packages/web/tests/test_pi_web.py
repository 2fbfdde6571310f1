import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

from pi_sdk.testing import call


def test_a_page_on_this_machine_is_read_only_once_the_user_allows_it(pi_agent, tmp_path):
    (tmp_path / "index.html").write_text("<h1>Lamps</h1><p>Three <b>left</b>")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        refused = pi_agent.run("Read it.", script=[call("web_fetch", url=url)]).results[0]
        pi_agent.env["WEB_FETCH_ALLOW"] = url
        allowed = pi_agent.run("Read it.", script=[call("web_fetch", url=url)]).results[0]
        server.shutdown()
    assert refused.is_error and f"WEB_FETCH_ALLOW={url}" in refused.text
    assert allowed.text.endswith("# Lamps\n\nThree **left**")
