"""The arguments that `bench`'s commands share."""

import click

from patchlab.cli.arguments import PATH, combined, trust_flags

folder_argument = click.argument("folder", metavar="DIR", type=PATH)
tasks_option = click.option("--task", metavar="ID", multiple=True, help="Only this task. A part of its id will do.")
jobs_option = click.option(
    "-j", "--jobs", type=click.IntRange(1, 1000), metavar="N", help="How many at once.  [default: the cores, up to 4]"
)
name_option = click.option("--name", metavar="NAME", help="What to call the run in reports.")

pool_flags = combined(
    click.option("--retry", is_flag=True, help="Go on with the last such run, and try again what could not be judged."),
    jobs_option,
    click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster's machines, on all their threads."),
)
task_flags = combined(
    click.option(
        "--test",
        metavar="COMMAND",
        multiple=True,
        help="Run this, not the detected command.",
    ),
    click.option("--image", metavar="IMAGE", help="Build the sandboxes on this image."),
    click.option("--install/--no-install", default=True, help="Whether to install the project's dependencies."),
    click.option(
        "--code", metavar="GLOB", multiple=True, help="Files that look like tests, but are the code under test."
    ),
    click.option(
        "--timeout",
        metavar="DURATION",
        default="10m",
        show_default=True,
        help="For each run of the tests.",
    ),
    trust_flags,
)
