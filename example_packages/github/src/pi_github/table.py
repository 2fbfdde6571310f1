"""Every tool, under the first profile that has it."""

from . import actions
from .rows import Row, Schema, optional, record


def text(description: str) -> Schema:
    return {"type": "string", "description": description}


def one_of(*values: str) -> Schema:
    return {"type": "string", "enum": list(values)}


def many(schema: Schema, least: int = 0) -> Schema:
    return {"type": "array", "items": schema} | ({"minItems": least} if least else {})


TEXT, WORD = {"type": "string"}, {"type": "string", "minLength": 1}
NUMBER = {"type": "integer", "minimum": 1}
MAYBE, NAMES = optional(TEXT), optional(many(TEXT))
OFFSET = optional({"type": "integer", "minimum": 0, "description": "The character to start at"})
BRANCH = optional(text("The default branch if left out"))
ORDER = {"state": optional(one_of("open", "closed", "all")), "direction": optional(one_of("asc", "desc"))}
ISSUE, PULL = "~/issues/{issue_number}", "~/pulls/{pull_number}"

# fmt: off
TOOLS = {
    "read": [
        Row("refresh_git_auth", actions.refresh_git_auth,
            "Get a git command that can fetch from and push to GitHub. Call it when git is refused a login.",
            path=text("A repository in the workspace")),
        Row("get_repository", "GET ~", "Get a repository's description, default branch and settings."),
        Row("get_file_contents", actions.get_file_contents,
            "Read a file, after a line with its sha, or list a folder.",
            path=TEXT, branch=optional(text("A branch, tag or commit")), offset=OFFSET),
        Row("list_branches", "GET ~/branches", "List branches."),
        Row("list_commits", "GET ~/commits", "List commits, newest first.",
            sha=optional(text("The branch or commit to start from")),
            path=optional(text("Only those that change this path"))),
        Row("list_issues", "GET ~/issues", "List issues. Those with a pull_request field are pull requests.",
            labels=optional(text("Names, with commas between")),
            sort=optional(one_of("created", "updated", "comments")), **ORDER),
        Row("get_issue", f"GET {ISSUE}", "Get an issue.", issue_number=NUMBER),
        Row("list_issue_comments", f"GET {ISSUE}/comments", "List the comments on an issue or pull request.",
            issue_number=NUMBER),
        Row("list_labels", "GET ~/labels", "List a repository's labels."),
        Row("list_pull_requests", "GET ~/pulls", "List pull requests.",
            sort=optional(one_of("created", "updated", "popularity", "long-running")), **ORDER,
            head=optional(text("OWNER:BRANCH")), base=MAYBE),
        Row("get_pull_request", f"GET {PULL}", "Get a pull request.", pull_number=NUMBER),
        Row("list_pull_request_files", f"GET {PULL}/files", "List the files that a pull request changes.",
            pull_number=NUMBER),
        Row("get_pull_request_diff", actions.get_pull_request_diff, "Get a pull request's unified diff.",
            pull_number=NUMBER, offset=OFFSET),
        Row("list_pull_request_reviews", f"GET {PULL}/reviews", "List a pull request's reviews.",
            pull_number=NUMBER),
        Row("list_pull_request_review_comments", f"GET {PULL}/comments",
            "List the comments on the lines of a pull request.", pull_number=NUMBER),
        Row("search_repositories", "GET /search/repositories", "Search for repositories.",
            query=text("Such as: parser language:python")),
        Row("search_issues", "GET /search/issues", "Search issues, or pull requests.",
            query=text("With is:issue or is:pull-request, such as: crash is:issue repo:OWNER/REPO")),
        Row("search_code", "GET /search/code", "Search the code of default branches.",
            query=text("Such as: parse_args repo:OWNER/REPO")),
    ],
    "issues-write": [
        Row("create_issue", "POST ~/issues", "Open an issue.", title=WORD, body=MAYBE, labels=NAMES),
        Row("update_issue", f"PATCH {ISSUE}", "Change an issue. Labels and assignees replace its own.",
            issue_number=NUMBER, title=MAYBE, body=MAYBE, state=optional(one_of("open", "closed")),
            labels=NAMES, assignees=NAMES),
        Row("add_issue_comment", f"POST {ISSUE}/comments", "Comment on an issue or pull request.",
            issue_number=NUMBER, body=WORD),
        Row("add_labels", f"POST {ISSUE}/labels", "Add labels to an issue or pull request.",
            issue_number=NUMBER, labels=many(TEXT, 1)),
        # An empty name would leave the path that removes every label.
        Row("remove_label", f"DELETE {ISSUE}/labels/{{name}}", "Take a label off an issue or pull request.",
            issue_number=NUMBER, name=WORD),
        Row("create_label", "POST ~/labels", "Create a label.",
            name=WORD, color=text("Six hex digits, with no #"), description=MAYBE),
    ],
    "review-write": [
        Row("create_pull_request", "POST ~/pulls", "Open a pull request.", title=WORD, body=MAYBE,
            head=text("The branch with the changes"), base=text("The branch to merge into")),
        Row("create_pull_request_review", f"POST {PULL}/reviews", "Review a pull request.",
            pull_number=NUMBER, body=TEXT, event=one_of("APPROVE", "REQUEST_CHANGES", "COMMENT"),
            comments=optional(many(record(
                path=WORD, body=WORD,
                line=optional(NUMBER | {"description": "In the new file"}),
                position=optional(NUMBER | {"description": "Or else, lines below the diff's first @@"}))))),
    ],
    "repo-write": [
        Row("clone_repo", actions.clone_repo, "Clone a repository into the workspace.",
            branch=BRANCH, path=optional(text("A new folder. The repository's name if left out"))),
        Row("create_or_update_file", actions.create_or_update_file, "Commit one file.",
            path=WORD, content=TEXT, message=WORD, branch=BRANCH,
            sha=optional(text("Of the file that this replaces; needed if there is one"))),
        Row("push_files", actions.push_files, "Commit several files at once, to a branch that exists.",
            branch=WORD, files=many(record(path=WORD, content=TEXT), 1), message=WORD),
        Row("create_branch", actions.create_branch, "Create a branch.", branch=WORD, from_branch=WORD),
        Row("merge_pull_request", f"PUT {PULL}/merge", "Merge a pull request.",
            pull_number=NUMBER, commit_title=MAYBE, commit_message=MAYBE,
            merge_method=optional(one_of("merge", "squash", "rebase"))),
    ],
}
