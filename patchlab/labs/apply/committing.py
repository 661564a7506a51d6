"""Making an apply's commits in the user's repository."""

from dataclasses import replace

from msgspec import structs

from patchlab.labs.apply.options import PlannedCommit, RepositoryApply
from patchlab.workspace import branches
from patchlab.workspace.git import GitError
from patchlab.workspace.host import Host, open_host
from patchlab.workspace.store import Store


def with_commits(store: Store, application: RepositoryApply) -> RepositoryApply:
    """Make the planned commits, as the user. No ref points to them yet."""
    if not application.steps or not application.transition:
        return application
    host, transition = open_host(store.context, application.root), application.transition
    if not (as_user := branches.has_identity(host)):
        store.context.warn(
            "no_identity", f"git has no user.name or user.email in {host.root}, so the commits are by Patchlab."
        )
    if transition.ref == "HEAD":
        store.context.warn(
            "detached_head",
            f"HEAD is detached in {host.root}. Make a branch there, or git may later discard the commit.",
        )
    head = transition.before.head
    held, commits = f"{head}^{{tree}}" if head else store.empty_tree, []
    for step in application.steps:
        branches.send_objects(store, host, held, step.tree)
        held, head = step.tree, _commit(host, step, head, as_user)
        commits.append(head)
    after = structs.replace(transition.after, head=head)
    return replace(application, commits=commits, transition=structs.replace(transition, after=after))


def _commit(host: Host, step: PlannedCommit, parent: str | None, as_user: bool) -> str:
    tree, message, author = step
    if host.enabled("commit.gpgsign", False):
        try:
            return branches.commit(host, tree, [parent], message, as_user=as_user, author=author, sign=True)
        except GitError as error:
            host.context.warn("signing_failed", f"Signing failed, so the commit is not signed: {error.reason}")
    return branches.commit(host, tree, [parent], message, as_user=as_user, author=author)
