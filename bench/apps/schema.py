"""The table of the database app, apart from it so that it can be made without Django."""

# If set, the most requests that the ASGI app lets in at once: how uvicorn is tuned by hand.
GATE_VARIABLE = "MOST_AT_ONCE"
# If set, JSON to add to the settings of Django's database.
SETTINGS_VARIABLE = "DATABASE_SETTINGS"


def schema(rows: int) -> str:
    return f"""
        CREATE TABLE bench_row (id bigserial, name text NOT NULL);
        INSERT INTO bench_row (name) SELECT 'row' FROM generate_series(1, {rows:d});
        ALTER TABLE bench_row ADD PRIMARY KEY (id);
        VACUUM ANALYZE bench_row;
    """


def reset(rows: int) -> str:
    """Undo a cell's inserts, and count once, so that each cell starts from the same warm table."""
    return f"""
        DELETE FROM bench_row WHERE id > {rows:d};
        VACUUM bench_row;
        SELECT count(*) FROM bench_row;
    """
