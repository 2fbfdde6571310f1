"""One search over every place that lists packages or servers: a protocol, and a file for each place."""
