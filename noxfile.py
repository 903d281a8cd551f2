"""`nox` lints and tests. The other sessions fetch gigabytes, and run only by name."""

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.sessions = ["lint", "tests"]

PROJECT = nox.project.load_toml("pyproject.toml")
ON_EVERY_CORE = ["-n", "auto", "--maxprocesses", "8", "--dist", "worksteal"]


def install(session: nox.Session, *groups: str) -> None:
    session.install("-e", ".", *nox.project.dependency_groups(PROJECT, *groups))
    # The tests start gpu-env a few thousand times, and each start would compile it again.
    session.env["PYTHONDONTWRITEBYTECODE"] = None


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff on everything, and mypy and import-linter on the source."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("mypy", "--config-file", ".ci/mypy-windows.ini")
    session.run("lint-imports")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests. One that needs what this machine lacks is skipped, and says why."""
    install(session, "test")
    session.run("pytest", *ON_EVERY_CORE, *session.posargs)


@nox.session
def slow(session: nox.Session) -> None:
    """Run the tests that take minutes, or need NVIDIA's large wheels."""
    install(session, "test")
    session.run("pytest", *ON_EVERY_CORE, "-m", "slow", *session.posargs)


@nox.session
def platforms(session: nox.Session) -> None:
    """As root on Debian, set up what tests other systems: `wine`, `powershell` or `arm`."""
    install(session)
    session.run("python", "-m", "tools.platforms", *session.posargs)


@nox.session
def kinds(session: nox.Session) -> None:
    """Install, check and remove every Linux x86-64 kind, with each cuDNN candidate."""
    install(session)
    session.run("python", "-m", "tools.every_kind", *session.posargs)


@nox.session
def manifests(session: nox.Session) -> None:
    """Write the manifests again from the index, and propose new CUDA releases.

    If a library's version changed, run `symbols` next.
    """
    install(session)
    session.run("python", "-m", "tools.manifests", *session.posargs)


@nox.session
def files(session: nox.Session) -> None:
    """Write the tables of the files that each component holds, and of the packages' licences."""
    install(session)
    session.run("python", "-m", "tools.toolkit_files", *session.posargs)
    session.run("python", "-m", "tools.licences", *session.posargs)


@nox.session
def symbols(session: nox.Session) -> None:
    """Add the manifests' new releases to the table of the symbols that vary."""
    install(session)
    session.run("python", "-m", "tools.symbols", *session.posargs)


@nox.session
def packages(session: nox.Session) -> None:
    """Write the table of the builds of PyTorch, JAX and others again from the index."""
    install(session)
    session.run("python", "-m", "tools.packages", *session.posargs)


@nox.session
def benchmark(session: nox.Session) -> None:
    """Run one of `benchmarks/`, such as `nox -s benchmark -- faults`."""
    install(session, "test")
    session.install("--upgrade", "uv", "pip")
    name, *options = session.posargs or ["install"]
    session.run("python", "-m", f"benchmarks.{name}", *options)
