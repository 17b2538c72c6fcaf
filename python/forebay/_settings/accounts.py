"""Looks up `--user` and `--group`."""

import grp
import pwd
from typing import NamedTuple

from forebay._settings.given import Given, bad_value, parse_value
from forebay._settings.values import BadValue, whole_number

# The next number means "leave unchanged" to the kernel.
_parse_id = whole_number(0, 2**32 - 2)


class User(NamedTuple):
    uid: int
    account: pwd.struct_passwd | None  # A container often runs as a number that has none.


def find_user(name: str) -> User:
    try:
        account = pwd.getpwuid(_parse_id(name)) if name.isdigit() else pwd.getpwnam(name)
    except (KeyError, UnicodeError):
        if name.isdigit():
            return User(int(name), None)
        fix = "give the group with --group" if ":" in name else "create it, or give another"
        raise BadValue(f"there is no such user; {fix}") from None
    return User(account.pw_uid, account)


def find_group(name: str) -> int:
    try:
        return _parse_id(name) if name.isdigit() else grp.getgrnam(name).gr_gid
    except (KeyError, UnicodeError):
        raise BadValue("there is no such group; create it, or give another") from None


def find_owner(owner: str) -> tuple[int, int]:
    """The ids of `USER:GROUP`, with -1 for a part that is left out."""
    user, _, group = owner.partition(":")
    return find_user(user).uid if user else -1, find_group(group) if group else -1


def check_accounts(user: Given | None, group: Given | None, owner: Given | None) -> None:
    for given, find in ((user, find_user), (group, find_group), (owner, find_owner)):
        if given:
            parse_value(find, given.value, given.origin)
    if user and not group and find_user(user.value).account is None:
        raise bad_value(user.origin, user.value, "there is no such user; to use it, add --group")
