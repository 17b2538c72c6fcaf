# See CONTRIBUTING.md. Keep to what GNU Make 3.81, the one on macOS, understands.

PYTHON = python3
PROFILE = release
FUZZ_SECONDS = 60
# Most tests spend their time waiting for a server.
JOBS = 5
# From conda-forge. A name that ends in t is a free-threaded build.
PYTHONS = 3.10 3.11 3.12 3.13 3.14 3.14t 3.15
MACOS = aarch64-apple-darwin
PORTABLE_TESTS = tests/test_portable.py tests/test_conformance.py tests/audit tests/profile \
	$(addprefix tests/e2e/,gevent/test_gevent.py lifecycle processes reloads sizing workers)
DIST = dist

export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(VIRTUAL_ENV)/bin/python
# tests/test_packaging.py builds its wheel in the same profile, and so compiles nothing.
export BUILD_PROFILE = $(PROFILE)
export MATURIN_NO_MISSING_BUILD_BACKEND_WARNING = 1
# maturin refuses to choose between a venv and an active conda environment.
unexport CONDA_PREFIX

CLIPPY = cargo clippy --locked --target-dir target
# The extension has no Rust tests, and maturin configures PyO3 its own way.
CARGO_TEST = cargo test --workspace --exclude forebay-py --locked --quiet
PYTEST = .venv/bin/pytest --numprocesses $(JOBS) --dist worksteal

UV = .venv/bin/uv --quiet
# One resolution for every platform and supported Python, which names no index.
RESOLVE = $(UV) pip compile requirements-dev.in --universal --python-version 3.10 --no-annotate

.PHONY: build demo test test-all test-newest test-pythons test-portable test-system check-macos lock lint bench bench-publish wheels test-wheels fuzz

# Always runs: cargo knows best what has changed.
build: .venv/build.stamp
	@# A build for one version would be imported in place of this one, which is for all.
	@rm -f python/forebay/_native.cpython-3??-*.so
	.venv/bin/maturin develop --profile $(PROFILE)

demo: build
	.venv/bin/forebay demo $(ARGS)

test test-all test-newest: PROFILE = dev
test-python-%: PROFILE = dev

test: .venv/dev.stamp build
	$(CARGO_TEST) --tests
	$(PYTEST) -m "not slow" $(ARGS)

test-all: .venv/dev.stamp build
	$(CARGO_TEST) --tests
	@# Beside --tests, cargo would leave these out without a word.
	$(CARGO_TEST) --test marks
	$(PYTEST) $(ARGS)
	$(MAKE) check-macos test-portable ARGS=

# A check needs nothing of the C libraries, so off a Mac their compilers are replaced by `true`.
check-macos: .venv/dev.stamp
	test -d "$$(rustc --print target-libdir --target $(MACOS))" || rustup target add $(MACOS)
	$(if $(filter Darwin,$(shell uname)),,env $(foreach tool,CC CXX AR,$(tool)_$(MACOS)=true)) \
		$(CLIPPY) --workspace --all-targets --target $(MACOS) -- -D warnings
	.venv/bin/mypy --platform darwin --always-false LINUX_CALLS --cache-dir .mypy_cache/darwin

# A build with none of Linux's own calls, in an environment that borrows its tools from .venv.
test-portable: TESTS = $(PORTABLE_TESTS)
test-portable: .venv/dev.stamp
	rm -rf target/portable
	.venv/bin/python -m venv --without-pip target/portable
	.venv/bin/maturin build --profile dev --features forebay-sys/portable --interpreter "$$PYO3_PYTHON" \
		--auditwheel skip --compression-method stored --out target/portable
	$(UV) pip install --python target/portable --no-deps target/portable/*.whl
	cd target/portable/lib/python*/site-packages && echo "$$VIRTUAL_ENV"/lib/python*/site-packages >tools.pth
	$(PYTEST:.venv/bin/pytest=target/portable/bin/python -m pytest) -m "not slow" $(TESTS) $(ARGS)

# Without the stamp, the next target puts the locked versions back.
test-newest: .venv/dev.stamp build
	rm .venv/dev.stamp
	$(UV) pip install --upgrade --requirement requirements-dev.in
	$(PYTEST) $(ARGS)

test-pythons: $(PYTHONS:%=test-python-%)

# TESTS are those that most depend on the interpreter.
test-python-%: TESTS = tests/test_conformance.py tests/e2e/lifecycle tests/audit \
	tests/e2e/processes/test_running.py tests/e2e/sizing/test_free_threads.py
test-python-%: target/pythons/%/dev.stamp build
	$(if $(filter %t,$*),VIRTUAL_ENV="$(CURDIR)/$(<D)" PYO3_PYTHON="$(CURDIR)/$(<D)/bin/python" \
		.venv/bin/maturin develop --profile dev --skip-install)
	$(if $(filter %t,$*),PYO3_PYTHON="$(CURDIR)/$(<D)/bin/python" $(CLIPPY) --package forebay-py -- -D warnings)
	$(PYTEST:.venv/%=$(<D)/%) $(if $(filter %t,$*),-k "not gevent") $(TESTS) $(ARGS)

# The wheel is optimised, since the guest is emulated.
test-system: .venv/build.stamp
	rm -rf target/system/wheel
	.venv/bin/maturin build --profile $(PROFILE) --interpreter "$$PYO3_PYTHON" --out target/system/wheel
	tests/system/run target/system/wheel/*.whl $(ARGS)

lock: .venv/dev.stamp
	$(RESOLVE) --custom-compile-command "make lock" --output-file requirements-dev.txt $(ARGS)

lint: .venv/dev.stamp
	cargo fmt --all --check
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	$(CLIPPY) --workspace --all-targets --test marks -- -D warnings
	$(CLIPPY) --manifest-path fuzz/Cargo.toml --no-default-features -- -D warnings
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy

# From a wheel, as users and the peers have it.
bench: .venv/build.stamp .venv-bench/peers.stamp .venv-bench/py39.stamp .venv-bench/free.stamp
	sh bench/setup.sh
	rm -rf .venv-bench/wheel
	.venv/bin/maturin build --profile $(PROFILE) --interpreter "$$PYO3_PYTHON" --out .venv-bench/wheel
	.venv-bench/bin/pip uninstall --quiet --yes forebay
	.venv-bench/bin/pip install --quiet .venv-bench/wheel/*.whl
	PYO3_PYTHON="$(CURDIR)/.venv-bench/free/bin/python" .venv/bin/maturin build --profile $(PROFILE) \
		--interpreter .venv-bench/free/bin/python --out .venv-bench/wheel/free
	$(UV) pip install --python .venv-bench/free --reinstall-package forebay .venv-bench/wheel/free/*.whl
	.venv-bench/bin/python -m bench $(ARGS)

bench-publish:
	.venv-bench/bin/python -m bench.publish $(RUN)

wheels: target/release-files/venv.stamp
	target/release-files/venv/bin/python -m release --out "$(DIST)" --targets $(TARGETS) --abis $(ABIS)

test-wheels: PROFILE = dev
test-wheels: .venv/dev.stamp build $(PYTHONS:%=target/tools/pythons/%/bin/python) target/tools/aarch64/bin/python
	DIST="$(DIST)" PYTHONS="$(PYTHONS)" .venv/bin/pytest tests/wheels $(ARGS)

# A sanitizer needs nightly Rust, and has nothing to find in a crate without `unsafe`.
fuzz: target/tools/bin/cargo-fuzz
	$< run --sanitizer none frame -- -max_total_time=$(FUZZ_SECONDS) $(ARGS)
	$< run --sanitizer none http1 -- -dict=fuzz/http1.dict -max_total_time=$(FUZZ_SECONDS) $(ARGS)
	$< run --sanitizer none uwsgi -- -dict=fuzz/uwsgi.dict -max_total_time=$(FUZZ_SECONDS) $(ARGS)

.venv/build.stamp: requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 10) or sys.exit("forebay needs Python 3.10 or later; name one with PYTHON=")'
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --constraint requirements-dev.txt maturin uv
	touch $@

.venv/dev.stamp: .venv/build.stamp
	$(UV) pip install --no-deps --requirement requirements-dev.txt
	touch $@

# pip's cache may hold the tests' uWSGI, which cannot route if it was built before PCRE was installed.
.venv-bench/peers.stamp: bench/requirements.txt | .venv/build.stamp
	sh bench/setup.sh
	test -x .venv-bench/bin/pip || .venv/bin/python -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --no-cache-dir --requirement bench/requirements.txt
	touch $@

.venv-bench/py39.stamp: bench/requirements-py39.txt | .venv-bench/peers.stamp
	sh bench/setup-py39.sh "$(CURDIR)/.venv-bench/py39"
	touch $@

target/release-files/venv.stamp: release/requirements.txt
	$(PYTHON) -m venv target/release-files/venv
	target/release-files/venv/bin/pip install --quiet --requirement $<
	touch $@

# For qemu, with the oldest glibc that the wheels promise to run on.
target/tools/aarch64/bin/python:
	micromamba create --quiet --yes --prefix "$(CURDIR)/target/tools/aarch64" --platform linux-aarch64 --no-pyc \
		--override-channels --channel conda-forge python=3.12 sysroot_linux-aarch64=2.17

.venv-bench/free.stamp: bench/requirements.txt target/tools/pythons/3.14t/bin/python | .venv-bench/peers.stamp
	$(UV) venv --clear --python target/tools/pythons/3.14t/bin/python .venv-bench/free
	grep -E '^(django|fastapi|flask|granian|starlette|uvloop|werkzeug)==' $< | $(UV) pip install --python .venv-bench/free --requirement -
	touch $@

target/tools/bin/cargo-fuzz:
	cargo install cargo-fuzz --locked --debug --root target/tools

# These take minutes to compile. With free threads, the second kind have no wheel either.
NOT_INSTALLED = mysqlclient|uwsgi$(if $(filter %t,$*),|brotli|gevent|meteorjson|psycopg2?-binary|zstandard)

.PRECIOUS: target/pythons/%/dev.stamp target/tools/pythons/%/bin/python

target/pythons/%/dev.stamp: requirements-dev.txt target/tools/pythons/%/bin/python | .venv/build.stamp
	$(UV) venv --clear --python target/tools/pythons/$*/bin/python $(@D)
	grep -Ev '^($(NOT_INSTALLED))==' $< | $(UV) pip install --python $(@D) --no-deps --requirement -
	echo "$(CURDIR)/python" >$(@D)/lib/python$*/site-packages/forebay.pth
	touch $@

target/tools/pythons/%/bin/python:
	micromamba create --quiet --yes --prefix "$(CURDIR)/target/tools/pythons/$*" --override-channels \
		--channel conda-forge "python=$(subst t,,$*)" "python_abi[build=*_cp$(subst .,,$*)]"
