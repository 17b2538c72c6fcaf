_rows = {}


def save():
    _rows[len(_rows)] = "note"
    return len(_rows)
