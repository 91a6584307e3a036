"""The cache of compiled code on disk."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import BUILD, ToolError, command, tool

MODULE = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = topos.add %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}"""


class Cache:
    def __init__(self, folder):
        self.folder = folder
        self.env = {"TOPOS_CACHE_DIR": str(folder), "TOPOS_CACHE_SIZE": ""}

    def run(self, *flags, count=1, op="add"):
        module = MODULE.replace("add", op)
        flags = (f"--input={count}xf32=3", *flags)
        printed = tool("topos-run", "-", *flags, stdin=module, env=self.env)
        assert printed.split()[0] == f"{count}xf32=" + ",".join("6" * count if op == "add" else "9")

    def entries(self):
        """Each entry's inode. Compiling again would put a new file in its place."""
        return {path: path.stat().st_ino for path in self.folder.glob("llvmcache-*")}


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "new" / "cache")


def test_a_second_process_generates_no_code(cache):
    cache.run()
    first = cache.entries()
    assert len(first) == 1
    cache.run("--threads=3")
    assert cache.entries() == first


def test_whatever_changes_the_code_changes_the_key(cache, tmp_path):
    cache.run()
    cache.run(op="mul")
    cache.run(count=2)
    cache.run("--numerics=exact")
    cache.run("--profile")
    assert len(cache.entries()) == 5

    # Another build of the compiler, as far as the linker's hash of it tells.
    other = shutil.copy(BUILD / "bin/topos-run", tmp_path / "other")
    image = bytearray(other.read_bytes())
    image[image.index(b"\3\0\0\0GNU\0") + 8] ^= 1
    other.write_bytes(image)
    command(other, "-", "--input=1xf32=3", input=MODULE, env=cache.env)
    assert len(cache.entries()) == 6


def test_damaged_entries_are_replaced(cache):
    cache.run(op="mul")
    (other,) = cache.entries()
    cache.run()
    (entry,) = cache.entries().keys() - {other}
    good = entry.read_bytes()
    flipped = good[:150] + bytes([good[150] ^ 1]) + good[151:]
    for damaged in (b"", good[:-1], good + b"\0", flipped, other.read_bytes()):
        entry.write_bytes(damaged)
        cache.run()
        assert entry.read_bytes() == good


def test_writers_at_once(cache):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda i: cache.run(count=1 + i % 2), range(12)))
    assert len(cache.entries()) == 2
    assert not list(cache.folder.glob(".*"))


def test_the_size_is_bounded(cache):
    cache.run()
    bound = 3 * next(iter(cache.entries())).stat().st_size
    (cache.folder / "not ours").write_bytes(bytes(2 * bound))
    cache.env["TOPOS_CACHE_SIZE"] = str(bound)
    for count in range(2, 8):
        cache.run(count=count)
    assert 0 < sum(path.stat().st_size for path in cache.entries()) <= bound
    assert (cache.folder / "not ours").exists()


def test_pruning_removes_only_entries(cache):
    cache.run()
    (entry,) = cache.entries()
    names = ["Thin-sections.csv", "llvmcache-1", "llvmcache-" + "a" * 40, "llvmcache.timestamp"]
    for name in names:
        shutil.copy(entry, cache.folder / name)
    for path in cache.folder.iterdir():
        os.utime(path, (0, 0))
    cache.run(op="mul")
    assert not entry.exists()
    assert all((cache.folder / name).exists() for name in names)


def test_an_entry_that_others_can_change_is_replaced(cache, tmp_path):
    cache.run()
    (entry,) = cache.entries()
    for mode in (0o620, 0o602):
        entry.chmod(mode)
        cache.run()
        assert entry.stat().st_mode & 0o777 == 0o600
    entry.symlink_to(entry.rename(tmp_path / "elsewhere"))
    cache.run()
    assert not entry.is_symlink()
    if os.geteuid() == 0:
        os.chown(entry, 12345, 12345)
        cache.run()
        assert entry.stat().st_uid == 0


def test_a_folder_that_the_group_can_write_gets_a_private_one(cache):
    cache.folder.mkdir(parents=True)
    cache.folder.chmod(0o775)
    cache.run()
    assert not cache.entries()
    cache.folder /= "topos-private"
    first = cache.entries()
    cache.run()
    assert len(first) == 1
    assert cache.entries() == first
    assert cache.folder.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("base", ["", "relative"])
def test_a_base_that_is_not_absolute_is_ignored(base, cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cache.env |= {"TOPOS_CACHE_DIR": "", "XDG_CACHE_HOME": base, "HOME": str(tmp_path / "home")}
    cache.folder = tmp_path / "home/.cache/topos"
    cache.run()
    assert len(cache.entries()) == 1
    assert os.listdir() == ["home"]


def test_when_it_is_not_used(cache):
    cache.run("--bench")
    cache.env["TOPOS_CACHE_SIZE"] = "0"
    cache.run()
    assert not cache.folder.exists()

    cache.env["TOPOS_CACHE_SIZE"] = "1g"
    cache.folder.mkdir(parents=True)
    cache.folder.chmod(0o777)
    cache.run()
    assert not cache.entries()

    cache.env["TOPOS_CACHE_DIR"] = str(BUILD / "bin/topos-run/cache")
    cache.run()
    cache.env["TOPOS_CACHE_SIZE"] = "lots"
    with pytest.raises(ToolError, match="TOPOS_CACHE_SIZE=lots: give a size"):
        cache.run()
