#!/bin/sh
# Install what the lock holds, check it, and have the agent review the last commit.
# PI_REGISTRY is the URL of the team's registry. The model's key comes from the environment.
set -eu

pi install --frozen --yes --approve
pi verify
pi audit --osv "${PI_REGISTRY:?}" --fail-on high,unchecked,unenforced --sarif > pi-audit.sarif
pi sbom > pi-sbom.json

change=$(git show --first-parent HEAD)
printf '%s\n' "$change" |
    pi -p --approve --no-session --sandbox --tools read,grep,find,ls,subagent --max-cost 2 --max-time 600 \
        "Review this change. Report only real faults, each with its file and line." > pi-review.md
