from pi_sdk.testing import call


def test_a_bad_list_leaves_the_last_one_and_the_user_can_clear_it(pi_agent):
    good, bad = ([{"text": "Write\nit", "status": status}] for status in ("doing", "soon"))
    script = [[call("todo", items=good), call("todo", items=bad), call("todo")]]
    run = pi_agent.run("Go.", "/todos clear", script=script)
    assert [result.is_error for result in run.results] == [False, True, False]
    assert run.results[2].text == "[>] Write it"
    assert "The list is empty." in run.stderr
