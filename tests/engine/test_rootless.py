from pathlib import Path


def test_a_rootless_session_with_no_network(rootless):
    user, hand_over = rootless
    project = user.repository()
    hand_over()
    first = user.session(project, "echo x >> a.txt; ls /sys/class/net; head -1 /proc/self/uid_map")
    assert "lo\n" in first.err
    assert "4294967295" not in first.err  # The whole range of user ids, which only root has.
    second = user.resume(first.id, "touch y")
    user.run("apply", first.id)
    assert (project.read("a.txt"), project.read("y")) == ("one\ntwo\nthree\nx\n", "")

    if not Path("/sys/fs/cgroup/cgroup.controllers").exists():  # Under cgroups v1, only root's limits hold.
        assert "cannot enforce these limits" in first.err
    assert "cannot enforce" not in second.err
