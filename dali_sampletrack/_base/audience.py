"""Keeps a new file from people who cannot read what it was made from."""

from __future__ import annotations

import operator
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, reduce
from pathlib import Path

from .overlap import overlapped

#: Local files, and None for data whose readers are not known, such as a bucket's.
Sources = Iterable[str | bytes | os.PathLike[str] | None]

_ACL = "system.posix_acl_access"
_GROUP, _OTHERS = stat.S_IRWXG, stat.S_IRWXO


def limit(new: Path, earlier: Path, sources: Sources, *inside: Path) -> None:
    """Gives `new` the access that `earlier` has, if that exists, and then none that a source lacks.

    What is `inside` the folder `new` loses the same.
    """
    if earlier.exists():
        _take_over(new, earlier)
    barred = _barred(sources, earlier.parent, new.stat().st_gid)
    for path in (new, *inside):
        if (mode := stat.S_IMODE(path.stat().st_mode)) & barred:
            set_mode(path, mode & ~barred)


def _take_over(new: Path, earlier: Path) -> None:
    status = earlier.stat()
    mode = stat.S_IMODE(status.st_mode)
    for owner in (status.st_uid, -1):
        with suppress(OSError):
            os.chown(new, owner, status.st_gid)
            break
    if new.stat().st_gid != status.st_gid:
        mode &= ~_GROUP | (mode & _OTHERS) << 3
    with suppress(OSError):
        os.removexattr(new, _ACL)
    with suppress(OSError):
        os.setxattr(new, _ACL, os.getxattr(earlier, _ACL))
    set_mode(new, mode)


def set_mode(path: Path, mode: int) -> None:
    with suppress(PermissionError):  # Some file systems have no modes, such as FAT and many mounts.
        path.chmod(mode)


def _barred(sources: Sources, home: Path, group: int) -> int:
    """The bits of those who cannot read some source. Folders that `home` is in too do not count."""

    def without(status: os.stat_result, right: int) -> int:
        by_others = bool(status.st_mode & right)
        by_group = bool(status.st_mode & right << 3)
        is_ours = status.st_gid == group
        return _OTHERS * (not (by_others and by_group)) | _GROUP * (
            not (by_group and (is_ours or by_others))
        )

    @cache
    def on_the_way(folder: str) -> int:
        real = Path(os.path.realpath(folder))
        own = [one for one in (real, *real.parents) if one != home and one not in home.parents]
        return _union(without(one.stat(), stat.S_IXOTH) for one in own)

    def of_file(source: str | bytes | os.PathLike[str] | None) -> int:
        if source is None:
            return _GROUP | _OTHERS
        try:
            path = os.fsdecode(source)
            if stat.S_ISLNK((status := os.lstat(path)).st_mode):
                status = os.stat(path := os.path.realpath(path))
            return without(status, stat.S_IROTH) | on_the_way(os.path.dirname(path))
        except OSError:  # What cannot be found is not read either.
            return 0

    listed = list(sources)
    runs = (listed[start : start + 64] for start in range(0, len(listed), 64))
    return _union(overlapped(lambda run: _union(map(of_file, run)), runs))


def _union(masks: Iterable[int]) -> int:
    return reduce(operator.or_, masks, 0)
