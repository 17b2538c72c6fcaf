"""The sections that set forebay beside nginx: files, the cache, TLS with HTTP/2, and downloads."""
