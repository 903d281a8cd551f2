"""Which file systems other nodes may use."""

import threading

import pytest

from gpu_env.system.patience import answers_within
from gpu_env.system.posix import mounts

NETWORK = "nfs nfs4 lustre gpfs beegfs ceph wekafs panfs cifs smb3 fuse.sshfs fuse gfs2 unheard-of"
LOCAL = "overlay ext4 tmpfs xfs btrfs zfs 9p virtiofs fuse.fuse-overlayfs"


@pytest.fixture
def mount(tmp_path, monkeypatch):
    monkeypatch.setattr(mounts, "_MOUNTS", tmp_path / "mountinfo")
    monkeypatch.setattr(mounts, "_NFS_EXPORTS", tmp_path / "etab")

    def write(name):
        (tmp_path / "mountinfo").write_text(
            f"2 1 0:0 / {tmp_path}/a\\040b rw shared:1 master:2 - {name} host:/x rw\n"
            "1 0 0:0 / / rw - ext4 /dev/sda rw\n"
        )

    return write


@pytest.mark.parametrize("name", [*NETWORK.split(), *LOCAL.split()])
def test_only_known_types_are_local(tmp_path, mount, name):
    mount(name)
    assert mounts.is_on_network(tmp_path / "a b/home") == (name in NETWORK.split())
    assert not mounts.is_on_network(tmp_path / "a bc")


def test_a_disk_that_this_machine_serves_is_shared(tmp_path, mount):
    mount("xfs")
    (tmp_path / "etab").write_text(f"{tmp_path}/a\\040b\t10.0.0.0/24(rw,sync)\n")
    assert mounts.is_on_network(tmp_path / "a b/home") and not mounts.is_on_network(tmp_path)


def test_a_question_that_hangs_gets_no_answer():
    never = threading.Event()
    assert answers_within(0, [never.wait]) == [None]
    assert answers_within(600, [never.wait, never.set]) == [True, None]
