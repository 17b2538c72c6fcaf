"""The table of the database app, apart from it so that it can be made without Django."""


def schema(rows: int) -> str:
    return f"""
        CREATE TABLE bench_row (id bigserial, name text NOT NULL);
        INSERT INTO bench_row (name) SELECT 'row' FROM generate_series(1, {rows:d});
        ALTER TABLE bench_row ADD PRIMARY KEY (id);
        VACUUM ANALYZE bench_row;
    """
