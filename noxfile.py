"""The frameworks are installed once, in .venv. Other environments are layered on top of it."""

import functools
import secrets
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path

import nox

ROOT = Path(__file__).parent
SHARED = ROOT / ".venv"
# With work stealing, neighbouring tests stay in one process, and share what it has warmed up.
PYTEST = ("pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal")
# transformers 4 brings an older hub client, which lacks the plugin that the shared one announces.
OLDER_PYTEST = ("python", "-m", "pytest", "--disable-plugin-autoload")
TOOLKITS = ("espnet==202611", "nemo-toolkit==3.0.0", "speechbrain==1.1.2", "tensorflowasr==3.1.1")
LIBRARIES = ("timm==1.0.32", "torchvision==0.28.0", "torchaudio==2.11.1")
KERAS_HUB = ("keras-hub==0.32.0", "kagglehub", "kagglesdk", "sentencepiece")

nox.options.sessions = ["lint", "types", "tests", "check", "package"]
session_in_shared = functools.partial(nox.session, venv_backend="none")
_prepared: set[Path] = set()


def folder_of(venv: Path, kind: str) -> Path:
    return Path(sysconfig.get_path(kind, "venv", {"base": venv, "platbase": venv}))


def run(session: nox.Session, program: str, *arguments: str | Path, venv: Path = SHARED) -> None:
    if venv == SHARED:
        prepare_shared(session)
    # The frameworks are installed uncompiled, so what an import compiles must be kept.
    session.env["PYTHONDONTWRITEBYTECODE"] = ""
    session.run(str(folder_of(venv, "scripts") / program), *map(str, arguments), external=True)


def prepare_shared(session: nox.Session) -> None:
    if SHARED not in _prepared:
        _prepared.add(SHARED)
        if not SHARED.exists():
            session.run(sys.executable, "-m", "venv", str(SHARED), external=True)
        # Most of the frameworks' files are never imported, and need not be compiled.
        install = ("pip", "install", "-q", "--no-compile", "-c", ROOT / "constraints.txt")
        run(session, *install, "-e", f"{ROOT}[dev]")


def layered(session: nox.Session, venv: Path) -> Path:
    """An environment that sees the shared packages, but not the checkout."""
    prepare_shared(session)
    session.run(sys.executable, "-m", "venv", str(venv), external=True)
    (folder_of(venv, "purelib") / "shared.pth").write_text(str(folder_of(SHARED, "purelib")))
    return venv


@session_in_shared
def lint(session: nox.Session) -> None:
    """Run ruff on all code, and hold imports to one direction."""
    run(session, "ruff", "check", ".")
    run(session, "ruff", "format", "--check", ".")
    run(session, "lint-imports")


@session_in_shared
def types(session: nox.Session) -> None:
    """Run mypy on the source."""
    run(session, "mypy")


@session_in_shared
def tests(session: nox.Session) -> None:
    """Run the tests, with seeded properties."""
    run(session, *PYTEST, *session.posargs)


@session_in_shared
def check(session: nox.Session) -> None:
    """Run `layerparity check` on every preset."""
    options = session.posargs or ["--seed=0", "--examples=6", "--runtime=float16,bfloat16"]
    run(session, "layerparity", "check", *options)


@session_in_shared
def package(session: nox.Session) -> None:
    """Build the wheel, install it outside the checkout, and check and convert there."""
    with tempfile.TemporaryDirectory() as folder, session.chdir(folder):
        venv = layered(session, Path(folder, "venv"))
        install = ("pip", "install", "-q", "--no-deps", "--ignore-installed")
        run(session, "pip", "wheel", "-q", "--no-deps", ROOT)
        run(session, *install, *Path(folder).glob("*.whl"), venv=venv)
        options = ("--examples=3", "--seed=0", "--html=report.html")
        run(session, "layerparity", "check", "sooftware", *options, venv=venv)
        source = ROOT / "tests/recordings/sooftware-whole-model/model.pt"
        run(session, "layerparity", "convert", source, "out.keras", "--features=40", venv=venv)
        if (ROOT / ".git").exists():
            venv = layered(session, Path(folder, "from-git"))
            run(session, *install, f"git+{ROOT.as_uri()}", venv=venv)
            run(session, "layerparity", "inspect", "out.keras", venv=venv)


@session_in_shared
def thorough(session: nox.Session) -> None:
    """Run every test, the slow ones too, with the properties on many examples from a fresh seed."""
    options = ("--examples=300", f"--seed={secrets.randbelow(10**6)}", "-m", "")
    run(session, *PYTEST, *options, *session.posargs)


@session_in_shared
def runtimes(session: nox.Session) -> None:
    """Check every preset in every runtime. It needs a C++ compiler."""
    run(session, "layerparity", "check", "--runtime=all", *session.posargs)


@session_in_shared
def operations(session: nox.Session) -> None:
    """Translate torch's own samples of each operation, and compare forward and backward."""
    venv = layered(session, ROOT / ".nox" / "upstream")
    run(session, "pip", "install", "-q", "expecttest", venv=venv)  # torch's samples import it.
    tests = ("tests/upstream/test_operations.py", *session.posargs)
    run(session, "python", "-m", *PYTEST, *tests, venv=venv)


def with_transformers_4(session: nox.Session) -> Path:
    """The last release with models in both frameworks."""
    venv = layered(session, ROOT / ".nox" / "pairs")
    run(session, "pip", "install", "-q", "transformers==4.57.*", venv=venv)
    run(session, "pip", "install", "-q", "--no-deps", "torchaudio", venv=venv)  # For one file.
    return venv


@session_in_shared
def bench(session: nox.Session) -> None:
    """Measure speed, memory and the accuracy of diagnosis."""
    run(session, "python", "-m", "benchmarks", *session.posargs, venv=with_transformers_4(session))


def with_toolkits(session: nox.Session) -> Path:
    venv = layered(session, ROOT / ".nox" / "upstream")
    run(session, "pip", "install", "-q", "transformers>=5", venv=venv)
    # Only a module or two of each is loaded.
    bare = ("pip", "install", "-q", "--no-deps", "--ignore-requires-python")
    run(session, *bare, *TOOLKITS, venv=venv)
    return venv


@session_in_shared
def upstream(session: nox.Session) -> None:
    """Compare with the toolkits' own classes from PyPI, over random shapes."""
    tests = ("tests/upstream/test_toolkits.py", *session.posargs)
    run(session, "python", "-m", "pytest", *tests, venv=with_toolkits(session))


@session_in_shared
def recordings(session: nox.Session) -> None:
    """Make tests/recordings again from the toolkits on PyPI: all, or those named."""
    venv = with_toolkits(session)
    session.env["PYTHONPATH"] = str(ROOT)
    with session.chdir(ROOT / "tests"):
        run(session, "python", "-m", "upstream.make_recordings", *session.posargs, venv=venv)


@session_in_shared
def pretrained(session: nox.Session) -> None:
    """Convert, fill and check published models. It downloads 3 GB, and needs espeak-ng."""
    venv = with_transformers_4(session)
    run(session, *OLDER_PYTEST, "tests/upstream/test_pretrained_pairs.py", venv=venv)
    venv = layered(session, ROOT / ".nox" / "upstream")
    run(session, "pip", "install", "-q", "transformers>=5", "-e", ROOT, venv=venv)
    tests = ("tests/upstream/test_pretrained.py", *session.posargs)
    run(session, "python", "-m", "pytest", *tests, venv=venv)


@session_in_shared
def pairs(session: nox.Session) -> None:
    """Check, fill and translate the models that transformers 4.57 ships."""
    tests = (*Path("tests/upstream").glob("test_zoo_*.py"), *session.posargs)
    run(session, *OLDER_PYTEST, *tests, venv=with_transformers_4(session))


@session_in_shared
def from_keras(session: nox.Session) -> None:
    """Translate models of keras.applications, KerasHub and transformers 4.57 to PyTorch."""
    venv = with_transformers_4(session)
    run(session, "pip", "install", "-q", "--no-deps", *KERAS_HUB, venv=venv)
    run(session, *OLDER_PYTEST, "tests/upstream/test_keras_models.py", *session.posargs, venv=venv)


@session_in_shared
def libraries(session: nox.Session) -> None:
    """Translate and stream models of timm, torchvision, torchaudio and transformers 5."""
    venv = layered(session, ROOT / ".nox" / "libraries")
    run(session, "pip", "install", "-q", "transformers>=5", "pillow", venv=venv)
    run(session, "pip", "install", "-q", "--no-deps", *LIBRARIES, venv=venv)  # Or torch comes anew.
    tests = ("tests/upstream/test_libraries.py", "tests/upstream/test_streams.py", *session.posargs)
    run(session, "python", "-m", *PYTEST, *tests, venv=venv)


@session_in_shared
def old_tensorflow(session: nox.Session) -> None:
    """Record on TensorFlow 2.15 and Keras 2, and check a port here. It needs Python 3.11."""
    venv = ROOT / ".nox" / "tf215"
    session.run("python3.11", "-m", "venv", str(venv), external=True)
    run(session, "pip", "install", "-q", "tensorflow-cpu==2.15.1", venv=venv)
    session.env["OLD_PYTHON"] = str(folder_of(venv, "scripts") / "python")
    run(session, "pytest", "tests/upstream/test_old_tensorflow.py", *session.posargs)


@nox.session(venv_backend="venv")
def oldest(session: nox.Session) -> None:
    """Run the tests on the lowest versions that pyproject.toml allows."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = [*project["dependencies"], *extras["hub"], *extras["onnx"]]
    session.install("-e", ".[test]", *(each.replace(">=", "==") for each in declared))
    of_transformers = "tests/test_layerparity/test_hub_models.py"
    session.run(*PYTEST, f"--ignore={of_transformers}", *session.posargs)
    # It comes last, since it brings a newer hub client than the lowest.
    session.install(*(each.replace(">=", "==") for each in extras["transformers"]))
    session.run("pytest", of_transformers)


@session_in_shared
def gpu(session: nox.Session) -> None:
    """Run the torch twin and the checker on a CUDA device, without TensorFlow."""
    run(session, *PYTEST, "--noconftest", "tests/upstream/test_gpu.py", *session.posargs)
