"""`--mode rpc`: Pi's protocol of JSON lines on stdin and stdout."""
