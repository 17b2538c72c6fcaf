# Your app and forebay in one image. From the root of the clone:
#
#   docker build -f deploy/Dockerfile --build-context app=../mysite --build-arg APP=mysite.wsgi -t mysite .

ARG PYTHON=3.13

# Empty until `--build-context app=DIR` takes its place.
FROM scratch AS app

FROM rust:1-slim-bookworm AS rust

FROM python:${PYTHON}-bookworm AS wheel
COPY --from=rust /usr/local/cargo /usr/local/cargo
COPY --from=rust /usr/local/rustup /usr/local/rustup
ENV CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH
WORKDIR /src
COPY . .
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheels .

# This stage has a compiler, for requirements that come without a wheel.
FROM python:${PYTHON}-bookworm AS venv
COPY --from=wheel /wheels /wheels
RUN python -m venv /venv && /venv/bin/pip install --no-cache-dir /wheels/*.whl
WORKDIR /app
# The pattern lets the file be absent.
COPY --from=app requirements.tx[t] ./
RUN if [ -f requirements.txt ]; then /venv/bin/pip install --no-cache-dir -r requirements.txt; fi

FROM python:${PYTHON}-slim-bookworm
RUN groupadd --gid 10001 app && useradd --uid 10001 --gid app --home-dir /tmp --no-create-home app
COPY --from=venv /venv /venv
WORKDIR /app
COPY --from=app . .
# The app's user cannot write bytecode, so every start would compile it again.
RUN python -m compileall -q . || true
# Leave APP out if the app's forebay.toml names it.
ARG APP=
# With PORT set, forebay listens on every address. A platform may set another.
ENV PATH=/venv/bin:$PATH PORT=8000 PYTHONUNBUFFERED=1 FOREBAY_APP=$APP
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["forebay"]
