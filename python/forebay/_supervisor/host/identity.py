"""Becomes `--user` and `--group`."""

import os
from contextlib import suppress

from forebay import _prctl
from forebay._errors import ForebayError
from forebay._listeners import Access
from forebay._settings import Settings
from forebay._settings.accounts import User, find_group, find_owner, find_user
from forebay._settings.values import BadValue


def socket_access(settings: Settings) -> Access:
    """The sockets are made before `--user` takes effect, and must be as if that user made them."""
    access = Access() if settings.socket_mode is None else Access(settings.socket_mode)
    if settings.socket_mode is not None and os.geteuid() == 0:
        user = find_user(settings.user) if settings.user else None
        gid = user.account.pw_gid if user and user.account else -1
        gid = find_group(settings.group) if settings.group else gid
        access = access._replace(uid=user.uid if user else -1, gid=gid)
    uid, gid = find_owner(settings.socket_owner or "")
    return Access(access.mode, access.uid if uid < 0 else uid, access.gid if gid < 0 else gid)


def drop_privileges(settings: Settings) -> None:
    """There is no way back, for this process or for those that it starts."""
    wanted = " and ".join(
        f"{kind} {name}"
        for kind, name in (("user", settings.user), ("group", settings.group))
        if name
    )
    try:
        user = find_user(settings.user) if settings.user else None
        gid = find_group(settings.group) if settings.group else None
        is_user = user is None or os.getuid() == os.geteuid() == user.uid
        is_group = gid is None or os.getgid() == os.getegid() == gid
        if not (is_user and is_group):
            _become(user, gid)
    except BadValue as fix:
        raise ForebayError(f"cannot run as {wanted}: {fix}") from None
    except OSError as error:
        fix_for = "start forebay as root" if os.geteuid() else "allow it to change its ids"
        raise ForebayError(
            f"cannot run as {wanted}: {error.strerror}; {fix_for}, or leave out --user and --group"
        ) from None


def _become(user: User | None, gid: int | None) -> None:
    account = user.account if user else None
    if gid is None:
        if account is None:
            raise BadValue("there is no such user; to use it, add --group")
        gid = account.pw_gid
    # While the interpreter's files are sure to be readable.
    with suppress(ImportError):
        import ctypes  # noqa: F401

    if account:
        os.initgroups(account.pw_name, gid)
    else:
        os.setgroups([gid])
    # Setting the real id sets the saved one too.
    os.setregid(gid, gid)
    if user:
        os.setreuid(user.uid, user.uid)
        _check_no_way_back(user)
        _set_variables(user)
    # Linux hands /proc/self to root when a process changes its ids.
    _prctl.turn_on(_prctl.DUMPABLE)


def _check_no_way_back(user: User) -> None:
    if user.uid == 0:
        return
    try:
        os.setuid(0)
    except OSError:
        return
    raise BadValue("it could become root again; start forebay as root, without ambient CAP_SETUID")


def _set_variables(user: User) -> None:
    os.environ["HOME"] = user.account.pw_dir if user.account else "/"
    for name in ("USER", "LOGNAME"):
        os.environ[name] = user.account.pw_name if user.account else str(user.uid)
