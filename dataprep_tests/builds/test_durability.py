"""What names the latest build moves only once that build is on disk."""

import os

from dataprep_tests.support import numbered_chats


def test_a_build_and_its_copy_are_synced_before_they_are_named(project, monkeypatch):
    synced, real = [], os.fsync
    link, pointer = project.output / "latest", project.folder / "copy" / "latest.json"

    def fsync(descriptor):
        real(descriptor)
        synced.append((os.fstat(descriptor).st_ino, link.exists(), pointer.exists()))

    monkeypatch.setattr(os, "fsync", fsync)
    build = project.build(numbered_chats(3), push="copy", exports="parquet").folder
    for name, column in ((link, 1), (pointer, 2)):
        own = name.parent / "builds" / build.name
        before, after = ({s[0] for s in synced if s[column] == moved} for moved in (False, True))
        assert {path.stat().st_ino for path in (*own.rglob("*"), own, own.parent)} <= before
        assert name.parent.stat().st_ino in before & after
