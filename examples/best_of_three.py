"""Give one task to three tools at once, and apply the smallest work that the tests verify.

python best_of_three.py FOLDER 'Retry uploads that time out' [TEST_COMMAND]
"""

import sys

import patchlab

TOOLS = ["claude", "codex", "gemini"]


def main(folder: str, task: str, *tests: str) -> int:
    client = patchlab.Patchlab()
    jobs = {
        tool: client.create(folder, tool=tool, prompt=task, timeout="30m", verify=True, test=tests) for tool in TOOLS
    }

    verified = []
    for tool, job in jobs.items():
        try:
            result = job.result()
        except patchlab.PatchlabError as error:
            print(f"{tool}: {error.message} {error.hint}")
            continue
        assert result.verification
        print(f"{tool}: {result.verification.verdict}, in lab {result.id}")
        if result.verification.verdict == "verified":
            verified.append(client.lab(result.id))
    if not verified:
        return 1

    best = min(verified, key=lambda lab: len(lab.patch()))
    if best.apply(require_verified=True).has_conflicts:
        print(f"Lab {best.id} conflicts with your files, so nothing was applied.")
        return 1
    print(f"Applied lab {best.id}. The others stay until you destroy them.")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
