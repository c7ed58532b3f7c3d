"""`rolloutweb release wait`: choose what to wait for."""

import click

from rolloutweb.cli import completion_values, options
from rolloutweb.cli.group_wait import wait_for_group
from rolloutweb.cli.image_wait import wait_for_images
from rolloutweb.cli.options import Image, Named
from rolloutweb.cli.release_wait import Wait
from rolloutweb.cli.remote import Remote
from rolloutweb.cli.rollout_wait import wait_for_rollouts


@click.command("wait")
@click.argument(
    "which",
    required=False,
    metavar="[ID|KIND/NAME]",
    type=options.number_or_named,
    shell_complete=completion_values.releases_or_workloads,
)
@options.any_namespace
@click.option(
    "-l", "--selector", type=options.after_flag, metavar="SELECTOR", help="Workloads by label."
)
@click.option("--commit", metavar="SHA", help="The workloads that get this rolloutweb.io/commit.")
@click.option(
    "--all", "everywhere", is_flag=True, help="With --commit: every selected workload must get it."
)
@click.option(
    "--group",
    type=options.number_or_name,
    metavar="ID|NAME",
    help="A group, or the workloads whose holds have this group name.",
)
@options.cluster
@click.option("--environment", metavar="NAME")
@options.deployed_since
@click.option(
    "--image",
    "images",
    type=options.image,
    multiple=True,
    metavar="[CONTAINER=]IMAGE",
    help="With KIND/NAME: wait for this image, even if it has not been applied yet.",
)
@click.option(
    "--until-switched",
    is_flag=True,
    help="Exit 0 once a blue-green release has switched and passed its checks, although it still "
    "keeps its old pods.",
)
@options.timeout
@options.output
def wait_(
    which: int | Named | None,
    images: tuple[Image, ...],
    everywhere: bool,
    group: int | str | None,
    until_switched: bool,
    timeout: int | None,
    output: str,
    **narrowing: str | None,
) -> None:
    """Wait for a release, or for whatever workloads have yet to release.

    \b
    rolloutweb release wait 42
    rolloutweb release wait deploy/web -n shop     after kubectl apply
    rolloutweb release wait -n shop -l tier=web    after helm upgrade
    rolloutweb release wait --commit 3f9c2ab       after git push

    Exits 1 if a change halts, is rolled back or is superseded. Waiting changes nothing, even after
    a timeout. A blue-green release succeeds only after its wait of keepOld.
    """
    given = {name: value for name, value in narrowing.items() if value is not None}
    question: dict[str, object] = {**given, **({"all": True} if everywhere else {})}
    _check(which, images, group, set(question))
    wait = Wait(Remote(), timeout, output, until_switched=until_switched)
    if isinstance(which, int):
        wait.until_ended(which)
    elif which and images:
        wait_for_images(wait, which, given.get("namespace"), given.get("cluster"), images)
    elif group is not None:
        wait_for_group(wait, group, question)
    else:
        wait_for_rollouts(wait, question | (which._asdict() if which else {}))


def _check(
    which: int | Named | None, images: tuple[Image, ...], group: int | str | None, given: set[str]
) -> None:
    grouped = group is not None
    if isinstance(which, int) and (images or grouped or given):
        raise click.UsageError("Give a release's ID alone.")
    if images and (which is None or grouped or given - {"namespace", "cluster"}):
        raise click.UsageError("Use --image only with KIND/NAME, -n and --cluster.")
    if grouped and (which or given - {"cluster", "environment", "since"}):
        raise click.UsageError("Use --group only with --cluster, --environment and --since.")
    if "all" in given and "commit" not in given:
        raise click.UsageError("--all needs --commit.")
    if which is None and not (grouped or given & {"namespace", "selector", "commit"}):
        raise click.UsageError("Give a release's ID, KIND/NAME, -n, -l, --commit or --group.")
